#include "codegen/link.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <lld/Common/Driver.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/ObjCopy/ConfigManager.h>
#include <llvm/ObjCopy/ObjCopy.h>
#include <llvm/Object/ArchiveWriter.h>
#include <llvm/Object/Binary.h>
#include <sys/mman.h>

#include <cstring>
#include <future>
#include <map>
#include <mutex>
#include <span>

#include "base/error.h"
#include "codegen/machine.h"
#include "runner/descriptor.h"

LLD_HAS_DRIVER(elf)

namespace tilesmith {
namespace {

// All that kernels and the runtime may call. A call to anything else fails the link, not the user's dlopen.
constexpr const char* kLibcFunctions[] = {
    "__errno_location", "aligned_alloc", "bcmp",       "calloc",         "clock_gettime", "close",           "free",
    "getauxval",        "madvise",       "memcmp",     "memcpy",         "memmove",       "memset",          "mmap",
    "mprotect",         "munmap",        "open",       "pthread_create", "pthread_join",  "pthread_sigmask", "read",
    "sched_yield",      "sigdelset",     "sigfillset", "syscall"};
constexpr const char* kLibmFunctions[] = {
    "acosf",  "acoshf", "asinf", "asinhf", "atanf",  "atanhf", "cbrtf", "cosf",    "coshf", "erff",
    "exp10f", "exp2f",  "expf",  "fmodf",  "ldexpf", "logf",   "powf",  "sincosf", "sinf",  "sinhf",
    "sqrtf",  "tanf",   "tanhf", "expm1f", "log1pf", "acos",   "acosh", "asin",    "asinh", "atan",
    "atanh",  "cbrt",   "cos",   "cosh",   "erf",    "exp",    "exp10", "exp2",    "expm1", "fmod",
    "ldexp",  "log",    "log1p", "pow",    "sin",    "sincos", "sinh",  "sqrt",    "tan",   "tanh"};

void expect_success(llvm::Error error) {
  if (error) broken(llvm::toString(std::move(error)));
}

template <typename T>
T expect_value(llvm::Expected<T> value) {
  expect_success(value.takeError());
  return std::move(*value);
}

Bytes archive_of(const std::vector<llvm::NewArchiveMember>& members, llvm::SymtabWritingMode symbols) {
  const auto archive = expect_value(
      llvm::writeArchiveToBuffer(members, symbols, llvm::object::Archive::K_GNU, /*Deterministic=*/true, false));
  return to_bytes(as_byte_view(archive->getBuffer()));
}

// LLD's inputs, which it wants as files. These are in memory and have no names, so a kill leaves nothing behind.
class Inputs {
 public:
  std::string add(ByteView content) {
    const Descriptor& file = files_.emplace_back(memfd_create("tilesmith", MFD_CLOEXEC));
    if (!file.is_open() || !file.write_all(content)) fail("cannot make a file in memory: {}", std::strerror(errno));
    return file.path();
  }

  // As one archive, since a model may have more kernels than a process may have open files.
  std::string add(const std::vector<Bytes>& objects) {
    std::vector<llvm::NewArchiveMember> members;
    for (const Bytes& object : objects) members.emplace_back(llvm::MemoryBufferRef(as_text(object), "object.o"));
    return add(archive_of(members, llvm::SymtabWritingMode::NoSymtab));
  }

 private:
  std::vector<Descriptor> files_;
};

Bytes read_to_end(const Descriptor& pipe) {
  Bytes content;
  for (std::byte piece[1 << 14];;) {
    const ssize_t count = read(pipe.number(), piece, sizeof piece);
    if (count == 0 || (count < 0 && errno != EINTR)) return content;
    if (count > 0) content.insert(content.end(), piece, piece + count);
  }
}

// The result comes through a pipe, because for any regular file LLD first makes a temporary one beside it.
Bytes run_lld(const std::vector<std::string>& arguments) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) fail("cannot make a pipe: {}", std::strerror(errno));
  const Descriptor source(ends[0]);
  std::future<Bytes> linked;
  Descriptor sink(ends[1]);  // closed before the future waits
  linked = std::async(std::launch::async, read_to_end, std::cref(source));

  const std::string output = sink.path();
  std::vector<const char*> words{"ld.lld", "--threads=1", "--whole-archive", "-o", output.c_str()};
  for (const std::string& argument : arguments) words.push_back(argument.c_str());
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  static std::mutex lld_globals;
  const std::lock_guard lock(lld_globals);
  if (lld::lldMain(words, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0) {
    fail("linking failed: {}", messages);
  }
  sink = Descriptor();
  return linked.get();
}

// Stands in for a system library at link time, since the target's own may not be on this machine.
Bytes import_library(const Target& target, const std::string& soname, std::span<const char* const> functions) {
  const Machine machine(target);
  llvm::LLVMContext context;
  const auto module = machine.new_module(context, soname);
  auto* type = llvm::FunctionType::get(llvm::Type::getVoidTy(context), false);
  for (const char* name : functions) {
    auto* function = llvm::Function::Create(type, llvm::Function::ExternalLinkage, name, *module);
    llvm::IRBuilder<>(llvm::BasicBlock::Create(context, "", function)).CreateRetVoid();
  }
  return run_lld({Inputs().add(machine.object(*module)), "-shared", "-soname", soname});
}

const std::vector<Bytes>& system_libraries(const Target& target) {
  static std::mutex mutex;
  static std::map<std::string, std::vector<Bytes>> by_triple;
  const std::lock_guard lock(mutex);
  std::vector<Bytes>& libraries = by_triple[target.triple()];
  if (libraries.empty()) {
    libraries = {import_library(target, "libm.so.6", kLibmFunctions),
                 import_library(target, "libc.so.6", kLibcFunctions)};
  }
  return libraries;
}

std::string with_local_symbols(const Bytes& object, const std::vector<std::string>& visible) {
  llvm::objcopy::ConfigManager config;
  for (const std::string& name : visible) {
    expect_success(config.Common.SymbolsToKeepGlobal.addMatcher(llvm::objcopy::NameOrPattern::create(
        name, llvm::objcopy::MatchStyle::Literal, [](llvm::Error error) { return error; })));
  }
  const auto binary = expect_value(llvm::object::createBinary({as_text(object), "object"}));
  std::string result;
  llvm::raw_string_ostream stream(result);
  expect_success(llvm::objcopy::executeObjcopyOnBinary(config, *binary, stream));
  return result;
}

}  // namespace

Bytes link_shared_library(const std::vector<Bytes>& objects, const std::vector<std::string>& visible,
                          const Target& target, const std::string& soname) {
  Inputs inputs;
  std::vector<std::string> arguments{"-shared", "-Bsymbolic", "--eh-frame-hdr", "-zdefs", "-znow", "-znoexecstack"};
  arguments.push_back(inputs.add(objects));
  for (const Bytes& library : system_libraries(target)) arguments.push_back(inputs.add(library));
  const std::string script = fmt::format("{{ global: \"{}\"; local: *; }};", fmt::join(visible, "\"; \""));
  arguments.push_back("--version-script=" + inputs.add(as_byte_view(script)));
  if (!soname.empty()) arguments.insert(arguments.end(), {"-soname", soname});
  return run_lld(arguments);
}

Bytes link_static_library(const std::vector<Bytes>& objects, const std::vector<std::string>& visible,
                          const std::string& member_name) {
  const std::string object = with_local_symbols(run_lld({Inputs().add(objects), "-r"}), visible);
  std::vector<llvm::NewArchiveMember> members;
  members.emplace_back(llvm::MemoryBufferRef(object, member_name));
  return archive_of(members, llvm::SymtabWritingMode::NormalSymtab);
}

}  // namespace tilesmith
