// Einsum, as a chain of contractions of two operands each.
#include <algorithm>
#include <map>

#include "ops/families.h"
#include "ops/operands.h"

namespace tilesmith {
namespace {

// A letter, or for a dimension under an ellipsis its position from the ellipsis's end: -1, -2, ...
using Label = int;
using Labels = std::vector<Label>;

struct Term {
  Array array;
  Labels labels;
};

bool contains(const Labels& labels, Label label) { return std::ranges::find(labels, label) != labels.end(); }

Labels parse_labels(std::string_view text, int ellipsis_rank) {
  const size_t ellipsis = text.find("...");
  Labels labels;
  for (size_t i = 0; i < text.size(); ++i) {
    if (i == ellipsis) {
      for (Label label = -ellipsis_rank; label < 0; ++label) labels.push_back(label);
      i += 2;
    } else if ((text[i] >= 'a' && text[i] <= 'z') || (text[i] >= 'A' && text[i] <= 'Z')) {
      labels.push_back(text[i]);
    } else {
      fail("the equation's term \"{}\" must be letters with at most one \"...\"", text);
    }
  }
  return labels;
}

std::vector<Term> parse_inputs(std::string_view text, const std::vector<Array>& arrays) {
  if (std::ranges::count(text, ',') + 1 != std::ssize(arrays)) fail("the equation is not for {} inputs", arrays.size());
  std::vector<Term> terms;
  for (const Array& array : arrays) {
    const std::string_view part = text.substr(0, text.find(','));
    text.remove_prefix(std::min(part.size() + 1, text.size()));
    terms.push_back({array, parse_labels(part, array.rank() - static_cast<int>(parse_labels(part, 0).size()))});
    if (std::ssize(terms.back().labels) != array.rank()) {
      fail("the equation's term \"{}\" does not fit an input of rank {}", part, array.rank());
    }
  }
  return terms;
}

// Without an arrow: the ellipsis, then the letters that occur once, in the order of their codes.
Labels output_labels(std::optional<std::string_view> text, const std::vector<Term>& terms) {
  std::map<Label, int> uses;
  for (const Term& term : terms) {
    for (const Label label : term.labels) ++uses[label];
  }
  Labels labels;
  if (!text) {
    for (const auto [label, count] : uses) {
      if (label < 0 || count == 1) labels.push_back(label);
    }
    return labels;
  }
  for (const Label label : parse_labels(*text, uses.empty() ? 0 : std::max(-uses.begin()->first, 0))) {
    if (!uses.contains(label) || contains(labels, label)) fail("the equation's output \"{}\" is not valid", *text);
    labels.push_back(label);
  }
  return labels;
}

// A size of 1 is broadcast.
std::map<Label, Size> label_sizes(OpContext& op, const std::vector<Term>& terms) {
  std::map<Label, Size> sizes;
  for (const Term& term : terms) {
    for (int d = 0; d < term.array.rank(); ++d) {
      Size& size = sizes.try_emplace(term.labels[d], 1).first->second;
      size = op.broadcast_shapes({size}, {term.array.shape[d]})[0];
    }
  }
  return sizes;
}

// The product of `factors`, summed over every label but `kept`.
Term contract(OpContext& op, const std::vector<Term>& factors, const Labels& kept) {
  if (factors.size() == 1 && factors[0].labels == kept) return factors[0];
  const std::map<Label, Size> sizes = label_sizes(op, factors);
  Dims shape;
  for (const Label label : kept) shape.push_back(sizes.at(label));
  const Array result = op.compute("einsum", shape, [&](Stage& stage, const Indices& at) {
    std::map<Label, Affine> axes;
    for (size_t d = 0; d < kept.size(); ++d) axes[kept[d]] = at[d];
    for (const auto& [label, size] : sizes) {
      if (axes.contains(label)) continue;
      axes[label] = stage.add_reduction(fmt::format("k{}", axes.size() - kept.size()), size);
      stage.reducer = Op::Add;
    }
    Expr product;
    for (const Term& factor : factors) {
      Indices indices;
      for (const Label label : factor.labels) indices.push_back(axes[label]);
      const Expr element = factor.array.broadcast(indices);
      product = product ? product * element : element;
    }
    return product;
  });
  return {op.titled(result, {"einsum", dims_text(shape)}), kept};
}

// The distinct labels of `factors` that the output or one of `others` has too.
Labels needed_labels(const std::vector<Term>& factors, const std::vector<Term>& others, const Labels& output) {
  Labels needed;
  for (const Term& factor : factors) {
    for (const Label label : factor.labels) {
      const bool used = std::ranges::any_of(others, [&](const Term& term) { return contains(term.labels, label); });
      if ((used || contains(output, label)) && !contains(needed, label)) needed.push_back(label);
    }
  }
  return needed;
}

// Removes and returns the term whose contraction with `first` takes the fewest multiplications.
Term take_cheapest(OpContext& op, const Term& first, std::vector<Term>& rest) {
  const auto cheapest = std::ranges::min_element(rest, {}, [&](const Term& term) {
    double cost = 1;
    for (const auto& [label, size] : label_sizes(op, {first, term})) cost *= static_cast<double>(size.typical());
    return cost;
  });
  Term term = *cheapest;
  rest.erase(cheapest);
  return term;
}

void einsum(OpContext& op) {
  number_input(op, 0);
  require_same_type(op.inputs());
  std::string equation = op.get<std::string>("equation");
  std::erase(equation, ' ');
  const std::string_view text = equation;
  const size_t arrow = text.find("->");
  std::vector<Term> terms = parse_inputs(text.substr(0, arrow), op.inputs());
  const Labels output = output_labels(arrow == text.npos ? std::nullopt : std::optional(text.substr(arrow + 2)), terms);

  // Diagonals, and sums within one operand, come first.
  for (size_t i = 0; terms.size() > 1 && i < terms.size(); ++i) {
    std::vector<Term> others = terms;
    others.erase(others.begin() + static_cast<ptrdiff_t>(i));
    terms[i] = contract(op, {terms[i]}, needed_labels({terms[i]}, others, output));
  }
  Term total = terms.front();
  terms.erase(terms.begin());
  while (!terms.empty()) {
    const std::vector<Term> pair = {total, take_cheapest(op, total, terms)};
    total = contract(op, pair, terms.empty() ? output : needed_labels(pair, terms, output));
  }
  op.set_output(contract(op, {total}, output).array);
}

constexpr Operator kOperators[] = {
    {"Einsum", 12, einsum, "equation"},
};

}  // namespace

std::span<const Operator> einsum_operators() { return kOperators; }

}  // namespace tilesmith
