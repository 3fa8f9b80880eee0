#include "deploy/compile_cache.h"

#include <dlfcn.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "base/hash.h"

namespace tilesmith {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".kernel";
constexpr size_t kDigestBytes = 32;

// Tells builds of Tilesmith apart, so that one with another code generator never reads these entries.
std::string compiler_identity() {
  Dl_info code{};
  const bool in_library =
      dladdr(&kExtension, &code) != 0 && fs::path(code.dli_fname).filename().string().starts_with("libtilesmith.");
  const fs::path file = in_library ? code.dli_fname : "/proc/self/exe";
  std::error_code ignored;
  return fmt::format("{} {}", fs::file_size(file, ignored),
                     fs::last_write_time(file, ignored).time_since_epoch().count());
}

}  // namespace

CompileCache::CompileCache(fs::path folder) : folder_(std::move(folder)), compiler_(compiler_identity()) {}

// An entry is the object's digest and then the object, so one that is damaged is never taken.
std::optional<Bytes> CompileCache::find(const std::string& name) const {
  Bytes entry;
  try {
    entry = read_file(path_of(name));
  } catch (const UserError&) {
    return std::nullopt;
  }
  if (entry.size() < kDigestBytes) return std::nullopt;
  const ByteView object = ByteView(entry).subspan(kDigestBytes);
  if (!as_text(entry).starts_with(digest(object))) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(path_of(name), fs::file_time_type::clock::now(), ignored);
  return to_bytes(object);
}

void CompileCache::store(const std::string& name, ByteView object) const {
  std::error_code ignored;
  fs::create_directories(folder_, ignored);
  try {
    write_file(path_of(name), digest(object) + std::string(as_text(object)));
  } catch (const UserError&) {
    return;  // the kernel is only compiled again
  }
}

void CompileCache::trim(size_t kept) const {
  std::error_code ignored;
  std::vector<std::pair<fs::file_time_type, fs::path>> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, ignored)) {
    if (entry.path().extension() == kExtension) entries.emplace_back(entry.last_write_time(ignored), entry.path());
  }
  std::ranges::sort(entries, std::greater());
  for (size_t position = kept; position < entries.size(); ++position) fs::remove(entries[position].second, ignored);
}

fs::path CompileCache::path_of(const std::string& name) const {
  return folder_ / (digest(compiler_ + name) + std::string(kExtension));
}

}  // namespace tilesmith
