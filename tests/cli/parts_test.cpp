// Looking into a model's file, and opening parts of its graph.
#include <gmock/gmock.h>

#include "base/npy.h"
#include "cli/shell.h"
#include "support/models.h"

namespace tilesmith::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class Parts : public Shell {
 protected:
  // y = op(x * [1, 2, 3]) + gain
  void write_model(const std::string& file, const std::string& op) const {
    ModelBuilder model;
    model.node("Mul", {model.input("x", {-1, 3}), model.constant(floats({3}, {1, 2, 3}), "factors")}, {"scaled"}, {});
    model.node(op, {"scaled"}, {"middle"}, {});
    model.node("Add", {"middle", model.input("gain", {})}, {"y"}, {});
    model.output("y");
    write_file(path(file), model.bytes());
  }
  TensorData result(int position) const {
    return parse_npy(read_file(path(fmt::format("out/output_{}.npy", position))));
  }

  void SetUp() override {
    write_model("m.onnx", "Neg");
    write_file(path("row.npy"), to_npy(floats({1, 3}, {4, 5, 6})));
  }
};

TEST_F(Parts, RunComputesOnlyWhatLiesBetweenTheCuts) {
  output("tilesmith run m.onnx --stop-at middle --stop-at scaled --input x=row.npy -o out");
  EXPECT_EQ(result(0), floats({1, 3}, {-4, -10, -18}));
  EXPECT_EQ(result(1), floats({1, 3}, {4, 10, 18}));
  output("tilesmith run m.onnx --start-at scaled --input scaled=row.npy --const gain=0.5 -o out");
  EXPECT_EQ(result(0), floats({1, 3}, {-3.5, -4.5, -5.5}));
  EXPECT_THAT(run("tilesmith tasks m.onnx --dim batch=1 --const gain=1,2").err, HasSubstr("is given 2 numbers"));
}

TEST_F(Parts, EachModelTakesTheCutsThatItHasTensorsFor) {
  const std::string both = "tilesmith tasks m.onnx 'matmul(4,4,4)' --all --dim batch=2 --stop-at ";
  EXPECT_THAT(output(both + "scaled"), AllOf(HasSubstr("mul 2x3"), HasSubstr("matmul"), Not(HasSubstr("neg"))));
  EXPECT_EQ(run(both + "nothing").status, 2);
  EXPECT_EQ(run("tilesmith tasks 'matmul(4,4,4)' --start-at A").status, 2);
}

TEST_F(Parts, TheRefusalOfAModelOffersCutsThatOpen) {
  write_model("odd.onnx", "Frobnicate");
  const Outcome refused = run("tilesmith tasks odd.onnx");
  EXPECT_EQ(refused.status, 3);
  EXPECT_THAT(refused.err, AllOf(HasSubstr("the node before them, add:\n  --stop-at scaled\n"),
                                 HasSubstr("the node after them, add:\n  --start-at middle --shape middle=N")));
  output("tilesmith tasks odd.onnx --dim batch=1 --stop-at scaled");
  EXPECT_THAT(output("tilesmith tasks odd.onnx --all --start-at middle --shape middle=7x3"), HasSubstr("add 7x3"));
}

TEST_F(Parts, InspectDescribesAFileThatIsNotComplete) {
  write_model("odd.onnx", "Frobnicate");
  EXPECT_THAT(output("tilesmith inspect odd.onnx --all"),
              AllOf(HasSubstr("ai.onnx 17"), HasSubstr("x: batch x 3"), HasSubstr("Frobnicate: this operator")));
  const nlohmann::json found = json("tilesmith inspect m.onnx --dim batch=2 --node FACTOR");
  EXPECT_EQ(found["opsets"]["ai.onnx"], 17);
  EXPECT_EQ(found["weight_bytes"], 12);
  ASSERT_EQ(found["nodes"].size(), 1);
  EXPECT_EQ(found["nodes"][0]["outputs"][0]["shape"], nlohmann::json({2, 3}));
  EXPECT_EQ(found["nodes"][0]["weights"][0]["high"], 3);
  EXPECT_THAT(output("tilesmith inspect m.onnx --node mul"), HasSubstr("1, 2, 3"));
  EXPECT_EQ(run("tilesmith inspect m.onnx --node conv").status, 1);
}

}  // namespace
}  // namespace tilesmith::testing
