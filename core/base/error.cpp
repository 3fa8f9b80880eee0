#include "base/error.h"

#include <filesystem>

namespace tilesmith {

void broken(std::string_view what, std::source_location where) {
  throw InternalError(fmt::format("internal error at {}:{}: {}",
                                  std::filesystem::path(where.file_name()).filename().string(), where.line(), what));
}

}  // namespace tilesmith
