// Objects to libraries, with LLD in this process, so users need no toolchain. No file is made on any disk.
// LLD installs signal handlers and may end the process, so only builders call this.
#pragma once

#include <string>
#include <vector>

#include "base/bytes.h"
#include "target/target.h"

namespace tilesmith {

// A shared library that needs only libc and libm. Only the `visible` symbols can be seen from outside.
Bytes link_shared_library(const std::vector<Bytes>& objects, const std::vector<std::string>& visible,
                          const Target& target, const std::string& soname = {});

// An archive of one object, in which every symbol but the `visible` ones is local.
Bytes link_static_library(const std::vector<Bytes>& objects, const std::vector<std::string>& visible,
                          const std::string& member_name);

}  // namespace tilesmith
