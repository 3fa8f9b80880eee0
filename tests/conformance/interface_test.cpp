// Unusual inputs, outputs and names, all the way to a compiled library.
#include <gtest/gtest.h>

#include "conformance/node_cases.h"
#include "conformance/stored_case.h"

namespace tilesmith::testing {
namespace {

std::vector<TensorData> run(const ModelBuilder& model, const std::vector<TensorData>& inputs,
                            const ImportOptions& options = {}) {
  const ImportedModel imported = model.import(options);
  imported.require_complete();
  return run_compiled(extract_program(imported), inputs);
}

TEST(Interface, AnOutputMayBeAnInputAConstantAViewOrListedTwice) {
  ModelBuilder model;
  const std::string x = model.input("x", {2});
  model.input("unused", {3});
  const std::string y = model.node("Neg", {x});
  for (const std::string& name :
       {x, model.constant(list({7, 8})), y, y, model.node("Identity", {y}), model.node("Abs", {y})}) {
    model.output(name);
  }
  EXPECT_EQ(element_mismatch(run(model, {list({1, -2}), counting({3})}),
                             {list({1, -2}), list({7, 8}), list({-1, 2}), list({-1, 2}), list({-1, 2}), list({1, 2})}),
            "");
}

TEST(Interface, AnInitializerListedAsAnInputIsADefault) {
  ModelBuilder model(7);
  model.output(model.node("Mul", {model.input("x", {2}), model.input("w", {2})}));
  model.constant(list({10, 100}), "w");
  EXPECT_EQ(element_mismatch(run(model, {list({1, 2})}), {list({10, 200})}), "");
  EXPECT_EQ(element_mismatch(run(model, {list({1, 2})}, {.values = {{"w", list({3, 4})}}}), {list({3, 8})}), "");
}

TEST(Interface, NamesThatDifferOnlyInPunctuationStayApart) {
  ModelBuilder model;
  std::vector<TensorData> inputs;
  std::vector<TensorData> expected;
  for (const std::string name : {"a:0", "a/0", "a.0", "a 0", "a_0", "größe", "入力", "0\"*/\\"}) {
    const auto value = static_cast<float>(inputs.size() + 1);
    model.node("Neg", {model.input(name, {1})}, {name + " out"}, {});
    model.output(name + " out");
    inputs.push_back(list({value}));
    expected.push_back(list({-value}));
  }
  EXPECT_EQ(element_mismatch(run(model, inputs), expected), "");
}

}  // namespace
}  // namespace tilesmith::testing
