// The blocks of one branch or one loop's body, while they are added.
#pragma once

#include "graph/control_builder.h"

namespace tilesmith {

// What is learnt inside is forgotten when it closes. One that an exception abandons is closed, and never runs.
class ControlBuilder::Region {
 public:
  Region(ControlBuilder& builder, const Size& condition, const Size& fact);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

  ending::Enter& entry() const;
  // Ends the runs that enter it.
  void refuse(std::string text) const;
  void close();

 private:
  ControlBuilder& builder_;
  FlowControl& control_;
  size_t entry_;
  std::map<Size, bool, Size::Before> proved_;
  std::map<TensorId, TensorId> nonzero_positions_;
  std::map<Size, Size, Size::Before> totals_;
  bool is_open_ = true;
};

// Whether a size has a variable of this number or a later one.
bool has_variable_from(const Size& size, int number);

}  // namespace tilesmith
