#include "records/file_system.h"

#include <sys/vfs.h>

#include <cstdint>
#include <utility>

namespace tilesmith {
namespace {

// By statfs's numbers. FUSE does not say what is behind it, and that is often ssh or a cloud's storage.
constexpr std::pair<uint32_t, std::string_view> kNetworkTypes[] = {
    {0x6969, "NFS"},      {0x517b, "SMB"},       {0xff534d42, "SMB"},    {0xfe534d42, "SMB"},
    {0x5346414f, "AFS"},  {0x6b414653, "AFS"},   {0x00c36400, "Ceph"},   {0x0bd00bd0, "Lustre"},
    {0x47504653, "GPFS"}, {0xaad7aaea, "PanFS"}, {0x19830326, "BeeGFS"}, {0x7461636f, "OCFS2"},
    {0x01161970, "GFS2"}, {0x73757245, "Coda"},  {0x01021997, "9P"},     {0x65735546, "FUSE"},
};

}  // namespace

std::optional<std::string_view> network_file_system(const std::filesystem::path& file) {
  std::error_code ignored;
  struct statfs facts{};
  std::filesystem::path place = std::filesystem::absolute(file, ignored);
  while (statfs(place.c_str(), &facts) != 0 && place.has_relative_path()) place = place.parent_path();
  for (const auto& [type, name] : kNetworkTypes) {
    if (static_cast<uint32_t>(facts.f_type) == type) return name;
  }
  return std::nullopt;
}

}  // namespace tilesmith
