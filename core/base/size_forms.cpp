// Sizes as steps and as text, and lists of them as shapes.
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "base/error.h"
#include "base/size_terms.h"

namespace tilesmith {
namespace {

using Kind = SizeStep::Kind;

void add_variables(const Size& size, std::map<int, SizeVariable>& found) {
  if (size.is_fixed()) return;
  for (const SizeTerm& term : SizeAlgebra::varying_terms(size)) {
    for (const auto& atom : term.atoms) {
      if (atom->kind == Kind::Variable) found.emplace(atom->variable.number, atom->variable);
      add_variables(atom->first, found);
      add_variables(atom->second, found);
    }
  }
}

void add_steps(const Size& size, std::vector<SizeStep>& steps) {
  if (size.is_fixed()) return steps.push_back({Kind::Constant, size.constant()});
  bool has_sum = false;
  for (const SizeTerm& term : SizeAlgebra::sum_of(size)) {
    bool has_product = term.factor != 1 || term.atoms.empty();
    if (has_product) steps.push_back({Kind::Constant, term.factor});
    for (const auto& atom : term.atoms) {
      if (atom->kind != Kind::Variable) {
        add_steps(atom->first, steps);
        add_steps(atom->second, steps);
      }
      steps.push_back({atom->kind, atom->variable.number});
      if (std::exchange(has_product, true)) steps.push_back({Kind::Multiply});
    }
    if (std::exchange(has_sum, true)) steps.push_back({Kind::Add});
  }
}

Size combined(Kind kind, const Size& a, const Size& b) {
  if (kind == Kind::Add) return a + b;
  if (kind == Kind::Multiply) return a * b;
  if (kind == Kind::Divide) return floor_div(a, b);
  return kind == Kind::Min ? min(a, b) : max(a, b);
}

std::string grouped(const std::string& text, const char* operators) {
  return text.find_first_of(operators) == std::string::npos ? text : "(" + text + ")";
}

std::string atom_text(const SizeAtom& atom, bool is_alone) {
  if (atom.kind == Kind::Variable) {
    return atom.variable.name.empty() ? fmt::format("size{}", atom.variable.number) : atom.variable.name;
  }
  if (atom.kind != Kind::Divide) {
    return fmt::format("{}({}, {})", atom.kind == Kind::Min ? "min" : "max", atom.first, atom.second);
  }
  const std::string text = grouped(atom.first.text(), " ") + "/" + grouped(atom.second.text(), " */");
  return is_alone ? text : "(" + text + ")";
}

template <typename Value>
Shape each_of(const Dims& dims, Value value) {
  Shape shape;
  shape.reserve(dims.size());
  for (const Size& size : dims) shape.push_back(std::invoke(value, size));
  return shape;
}

}  // namespace

Size Size::of(std::span<const SizeStep> steps, std::span<const SizeVariable> variables) {
  std::vector<Size> stack;
  for (const SizeStep& step : steps) {
    if (step.kind == Kind::Constant) {
      stack.emplace_back(step.value);
    } else if (step.kind == Kind::Variable) {
      const auto variable = std::ranges::find(variables, step.value, &SizeVariable::number);
      if (variable == variables.end()) fail("there is no size variable {}", step.value);
      stack.push_back(of(*variable));
    } else {
      if (stack.size() < 2) fail("an operation on sizes lacks an operand");
      const Size second = stack.back();
      stack.pop_back();
      stack.back() = combined(step.kind, stack.back(), second);
    }
  }
  if (stack.size() != 1) fail("a size's formula has {} results", stack.size());
  return stack[0];
}

std::vector<SizeVariable> Size::variables() const {
  std::map<int, SizeVariable> found;
  add_variables(*this, found);
  std::vector<SizeVariable> list;
  for (auto& [number, variable] : found) list.push_back(std::move(variable));
  return list;
}

std::vector<SizeStep> Size::steps() const {
  std::vector<SizeStep> list;
  add_steps(*this, list);
  return list;
}

Size Size::substitute(const std::function<Size(const SizeVariable&)>& value) const {
  Size total = constant_;
  if (is_fixed()) return total;
  for (const SizeTerm& term : terms_->sum) {
    Size product = term.factor;
    for (const auto& atom : term.atoms) {
      product *= atom->kind == Kind::Variable
                     ? value(atom->variable)
                     : combined(atom->kind, atom->first.substitute(value), atom->second.substitute(value));
    }
    total += product;
  }
  return total;
}

std::string Size::text() const {
  if (is_fixed()) return fmt::to_string(constant_);
  SizeSum sum = terms_->sum;
  if (constant_ != 0) sum.push_back({{}, constant_});
  std::ranges::stable_partition(sum, [](const SizeTerm& term) { return term.factor > 0; });
  std::string text;
  for (const SizeTerm& term : sum) {
    const std::string factor = fmt::to_string(term.factor).substr(term.factor < 0 ? 1 : 0);
    std::vector<std::string> parts;
    if (factor != "1" || term.atoms.empty()) parts.push_back(factor);
    const bool is_alone = parts.size() + term.atoms.size() == 1 && (term.factor > 0 || !text.empty());
    for (const auto& atom : term.atoms) parts.push_back(atom_text(*atom, is_alone));
    if (term.factor < 0 || !text.empty()) text += text.empty() ? "-" : term.factor < 0 ? " - " : " + ";
    text += fmt::format("{}", fmt::join(parts, "*"));
  }
  return text;
}

Dims dims_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

bool is_fixed(const Dims& dims) { return std::ranges::all_of(dims, &Size::is_fixed); }

Shape fixed_shape(const Dims& dims) { return each_of(dims, &Size::fixed); }

Shape bound_shape(const Dims& dims) { return each_of(dims, &Size::high); }

Shape typical_shape(const Dims& dims) { return each_of(dims, &Size::typical); }

Shape shape_at(const Dims& dims, std::span<const int64_t> values) {
  return each_of(dims, [&](const Size& size) { return size.at(values); });
}

Size count_of(const Dims& dims) {
  if (is_fixed(dims)) return element_count(fixed_shape(dims));
  return std::accumulate(dims.begin(), dims.end(), Size(1), std::multiplies());
}

Dims row_major_steps(const Dims& dims) {
  std::vector<int> order(dims.size());
  std::iota(order.begin(), order.end(), 0);
  return dense_steps(dims, order);
}

Dims dense_steps(const Dims& dims, const std::vector<int>& order) {
  if (is_fixed(dims)) return dims_of(dense_strides(fixed_shape(dims), order));
  check(order.size() == dims.size(), "an order names every dimension");
  Dims strides(dims.size());
  Size stride = 1;
  for (auto dimension = order.rbegin(); dimension != order.rend(); ++dimension) {
    strides.at(*dimension) = stride;
    if (dims[*dimension] != 0) stride *= dims[*dimension];
  }
  return strides;
}

Size span_of(const Dims& dims, const Dims& strides) {
  Size span = 1;
  for (size_t d = 0; d < dims.size(); ++d) span += (dims[d] - 1) * strides[d];
  return span;
}

std::string dims_text(const Dims& dims) {
  if (is_fixed(dims)) return shape_text(fixed_shape(dims));
  std::vector<std::string> parts;
  for (const Size& size : dims) parts.push_back(dims.size() > 1 ? grouped(size.text(), " ") : size.text());
  return fmt::format("{}", fmt::join(parts, " x "));
}

}  // namespace tilesmith
