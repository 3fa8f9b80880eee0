#include "codegen/link.h"

#include <fmt/ranges.h>
#include <lld/Common/Driver.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/ObjCopy/ConfigManager.h>
#include <llvm/ObjCopy/ObjCopy.h>
#include <llvm/Object/ArchiveWriter.h>
#include <llvm/Object/Binary.h>

#include <map>
#include <mutex>
#include <span>

#include "base/error.h"
#include "base/files.h"
#include "codegen/machine.h"

LLD_HAS_DRIVER(elf)

namespace tilesmith {
namespace {

// All that kernels and the runtime may call. A call to anything else fails the link, not the user's dlopen.
constexpr const char* kLibcFunctions[] = {
    "__errno_location", "aligned_alloc", "bcmp",           "calloc",       "clock_gettime",   "close", "free",
    "madvise",          "memcmp",        "memcpy",         "memmove",      "memset",          "mmap",  "mprotect",
    "munmap",           "open",          "pthread_create", "pthread_join", "pthread_sigmask", "read",  "sched_yield",
    "sigdelset",        "sigfillset",    "syscall"};
constexpr const char* kLibmFunctions[] = {
    "acosf",  "acoshf", "asinf", "asinhf", "atanf",  "atanhf", "cbrtf", "cosf",    "coshf", "erff",
    "exp10f", "exp2f",  "expf",  "fmodf",  "ldexpf", "logf",   "powf",  "sincosf", "sinf",  "sinhf",
    "sqrtf",  "tanf",   "tanhf", "expm1f", "log1pf", "acos",   "acosh", "asin",    "asinh", "atan",
    "atanh",  "cbrt",   "cos",   "cosh",   "erf",    "exp",    "exp10", "exp2",    "expm1", "fmod",
    "ldexp",  "log",    "log1p", "pow",    "sin",    "sincos", "sinh",  "sqrt",    "tan",   "tanh"};

// Links `inputs`. LLD works on files, so they pass through a temporary folder.
Bytes run_lld(const std::vector<ByteView>& inputs, std::vector<std::string> arguments,
              const std::string& version_script = {}) {
  const TemporaryFolder folder;
  for (size_t position = 0; position < inputs.size(); ++position) {
    arguments.push_back(folder.path() / fmt::format("{}.o", position));
    write_file(arguments.back(), inputs[position]);
  }
  if (!version_script.empty()) {
    write_file(folder.path() / "symbols", version_script);
    arguments.insert(arguments.end(), {"--version-script", folder.path() / "symbols"});
  }
  arguments.insert(arguments.end(), {"--threads=1", "--no-mmap-output-file", "-o", folder.path() / "linked"});
  std::vector<const char*> pointers{"ld.lld"};
  for (const std::string& argument : arguments) pointers.push_back(argument.c_str());

  std::string messages;
  llvm::raw_string_ostream stream(messages);
  static std::mutex lld_globals;
  const std::lock_guard lock(lld_globals);
  if (lld::lldMain(pointers, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0) {
    fail("linking failed: {}", messages);
  }
  return read_file(folder.path() / "linked");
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
  return run_lld({machine.object(*module)}, {"-shared", "-soname", soname});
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

void expect_success(llvm::Error error) {
  if (error) broken(llvm::toString(std::move(error)));
}

template <typename T>
T expect_value(llvm::Expected<T> value) {
  expect_success(value.takeError());
  return std::move(*value);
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
  std::vector<ByteView> inputs(objects.begin(), objects.end());
  for (const Bytes& library : system_libraries(target)) inputs.emplace_back(library);
  std::vector<std::string> arguments{"-shared", "-Bsymbolic", "--eh-frame-hdr", "-zdefs", "-znow", "-znoexecstack"};
  if (!soname.empty()) arguments.insert(arguments.end(), {"-soname", soname});
  return run_lld(inputs, arguments, fmt::format("{{ global: \"{}\"; local: *; }};", fmt::join(visible, "\"; \"")));
}

Bytes link_static_library(const std::vector<Bytes>& objects, const std::vector<std::string>& visible,
                          const std::string& member_name) {
  const std::string object = with_local_symbols(run_lld({objects.begin(), objects.end()}, {"-r"}), visible);
  const llvm::NewArchiveMember member(llvm::MemoryBufferRef(object, member_name));
  const auto archive = expect_value(llvm::writeArchiveToBuffer(
      member, llvm::SymtabWritingMode::NormalSymtab, llvm::object::Archive::K_GNU, /*Deterministic=*/true, false));
  return to_bytes(as_byte_view(archive->getBuffer()));
}

}  // namespace tilesmith
