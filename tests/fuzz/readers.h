// Feeds arbitrary bytes to each reader of files and messages. A reader may accept them or throw UserError; anything
// else is a finding.
#pragma once

#include <map>
#include <string>

#include "base/bytes.h"

namespace tilesmith::testing {

using Reader = void (*)(ByteView);

// By name, which is also that of the reader's folder in corpus/.
const std::map<std::string, Reader>& readers();

}  // namespace tilesmith::testing
