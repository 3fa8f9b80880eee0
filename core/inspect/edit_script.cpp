#include "inspect/edit_script.h"

#include <dtl/dtl.hpp>

namespace tilesmith {

std::vector<LineEdit> edit_script(const std::vector<std::string>& from, const std::vector<std::string>& to) {
  dtl::Diff<std::string> diff(from, to);
  diff.compose();
  std::vector<LineEdit> edits;
  for (const auto& entry : diff.getSes().getSequence()) {
    const dtl::edit_t type = entry.second.type;
    edits.push_back(type == dtl::SES_DELETE ? LineEdit::Remove : type == dtl::SES_ADD ? LineEdit::Add : LineEdit::Keep);
  }
  return edits;
}

}  // namespace tilesmith
