// Other runtimes beside ours: real ones where TILESMITH_TEST_PYTHON names a Python that has them, and broken ones.
#include <gmock/gmock.h>

#include <cstdlib>
#include <numbers>

#include "base/random_tensor.h"
#include "cli/shell.h"
#include "peers/environment.h"
#include "peers/matching.h"
#include "session/sized_models.h"
#include "support/models.h"

namespace tilesmith::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

// Its values are named after what makes them.
void add_layers(ModelBuilder& model) {
  const std::string image = model.input("image", {-1, 16, 24, 24});
  model.node("Conv", {image, model.weights({32, 16, 3, 3})}, {"wide"}, {});
  model.node("Relu", {"wide"}, {"wide_relu"}, {});
  model.node("Conv", {"wide_relu", model.weights({16, 32, 1, 1}, -0.01F, 0.01F)}, {"narrow"}, {});
  model.node("Sin", {"narrow"}, {"wave"}, {});
  model.node("Mul", {"wave", model.input("gain", {1})}, {"y"}, {});
  model.output("y");
}

class Peers : public Shell {
 protected:
  void SetUp() override {
    ModelBuilder model;
    add_layers(model);
    write_file(path("it's.onnx"), model.bytes());
    write_file(path("numpy.py"), "raise SystemExit('a file of the user was imported')");
  }
  void write_program(const std::string& name, const std::string& script) const {
    write_file(path(name), "#!/bin/sh\n" + script + "\n");
    std::filesystem::permissions(path(name), std::filesystem::perms::owner_all);
  }

  const std::string model_ = " \"it's.onnx\" --dim batch=1 --threads 1 ";
};

class RealPeers : public Peers {
 protected:
  void SetUp() override {
    if (std::getenv("TILESMITH_TEST_PYTHON") == nullptr) GTEST_SKIP() << "TILESMITH_TEST_PYTHON is not set";
    Peers::SetUp();
  }
};

TEST_F(RealPeers, AreFedEachTypicalSizeAndTheSameCache) {
  write_file(path("cache.onnx"), cache_model());
  const std::string options =
      " cache.onnx --dim length=1..4 --dim past=0..9 --typical length=3 --typical past=0,7 --state 'present.*=past.*' "
      "--threads 1 --against onnxruntime,openvino --python \"$TILESMITH_TEST_PYTHON\"";
  for (const char* command : {"tilesmith bench --time 20ms", "tilesmith check"}) {
    const nlohmann::json result = json(command + options);
    ASSERT_EQ(result["sizes"].size(), 2) << command;
    EXPECT_EQ(result["sizes"][1]["at"]["past"], 7);
    for (const nlohmann::json& point : result["sizes"]) {
      ASSERT_EQ(point["peers"].size(), 2);
      for (const nlohmann::json& peer : point["peers"]) EXPECT_TRUE(peer["matches"]) << command << point;
    }
  }
}

TEST_F(RealPeers, BothTakeTurnsWithUsAndStayInTheHistory) {
  output("tilesmith tune" + model_ + "--trials 1");
  const nlohmann::json bench = json("tilesmith bench" + model_ +
                                    "--time 0.1s --against onnxruntime,openvino --python \"$TILESMITH_TEST_PYTHON\"");
  ASSERT_EQ(bench["peers"].size(), 2);
  for (const nlohmann::json& peer : bench["peers"]) {
    EXPECT_TRUE(peer["matches"]) << peer;
    EXPECT_THAT(peer["version"].get<std::string>(), ::testing::MatchesRegex("[0-9]+\\.[0-9.]+"));
    EXPECT_GT(peer["ratio_low"], 0);
    EXPECT_LE(peer["ratio_low"], peer["ratio"]);
    EXPECT_LE(peer["ratio"], peer["ratio_high"]);
  }
  double matched_ms = 0;
  for (const nlohmann::json& kernel : bench["kernels"]) {
    if (kernel["name"].get<std::string>().starts_with("conv")) matched_ms += kernel.at("peer_ms").get<double>();
  }
  EXPECT_GT(matched_ms, 0);
  EXPECT_LE(matched_ms, bench["peers"][0]["ms"].get<double>() * 1.0001);
  EXPECT_EQ(json("tilesmith bench" + model_ + "--history")["benchmarks"][0]["peers"], bench["peers"]);
}

TEST_F(RealPeers, AFusedKernelThatKeepsNoNodesNameIsFoundByItsOutput) {
  ModelBuilder model;
  const auto number = [&](float value) { return model.constant(floats({}, {value})); };
  const std::string biased = model.node("Add", {model.input("x", {1, 64, 256}), model.weights({256})});
  const std::string erf = model.node("Erf", {model.node("Div", {biased, number(std::numbers::sqrt2_v<float>)})});
  model.output(model.node("Mul", {model.node("Mul", {biased, model.node("Add", {erf, number(1)})}), number(0.5F)}));
  write_file(path("gelu.onnx"), model.bytes());
  const nlohmann::json bench = json(
      "tilesmith bench gelu.onnx --threads 1 --time 0.1s --against onnxruntime --python \"$TILESMITH_TEST_PYTHON\"");
  const double whole = bench["peers"][0]["ms"];
  EXPECT_NEAR(bench["kernels"][0].at("peer_ms"), whole, 1e-3 * whole);
}

TEST_F(RealPeers, CheckNamesTheFirstTensorAtWhichOneDiffers) {
  // This Python's runtimes open a file with a cosine in the place of the sine.
  output("mkdir other; sed 's/Sin/Cos/' \"it's.onnx\" > \"other/it's.onnx\"");
  write_program("other python", "cd other; exec \"$TILESMITH_TEST_PYTHON\" \"$@\"");
  const std::string check = "tilesmith check" + model_ + "--against onnxruntime,openvino --json --python ";
  EXPECT_TRUE(nlohmann::json::parse(output(check + "\"$TILESMITH_TEST_PYTHON\""))["passed"]);

  const Outcome outcome = run(check + "'./other python'");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("ONNX Runtime first differs at 'wave', from Sin"));
  const nlohmann::json report = nlohmann::json::parse(outcome.out);
  ASSERT_EQ(report["peers"].size(), 2);
  for (const nlohmann::json& peer : report["peers"]) EXPECT_EQ(peer["first_divergence"]["name"], "wave") << peer;
}

TEST_F(RealPeers, BothTakeAndGiveNarrowTypes) {
  ModelBuilder model;
  model.output(model.node("Transpose", {model.input("signed", {4, 8}, DType::Int8)}));
  model.output(model.node("Transpose", {model.input("unsigned", {4, 8}, DType::UInt8)}));
  model.output(model.node("Relu", {model.input("half", {4, 8}, DType::Float16)}));
  write_file(path("narrow.onnx"), model.bytes());
  const std::string rest =
      " narrow.onnx --threads 1 --against onnxruntime,openvino --python \"$TILESMITH_TEST_PYTHON\"";
  for (const nlohmann::json& result : {json("tilesmith check" + rest), json("tilesmith bench --time 20ms" + rest)}) {
    ASSERT_EQ(result["peers"].size(), 2);
    for (const nlohmann::json& peer : result["peers"]) EXPECT_TRUE(peer["matches"]) << peer;
  }
}

TEST_F(RealPeers, BothRunTheSameCut) {
  const std::string cut = model_ +
                          "--start-at wide --stop-at wave --stop-at wide_relu --against onnxruntime,openvino "
                          "--python \"$TILESMITH_TEST_PYTHON\"";
  EXPECT_TRUE(json("tilesmith check" + cut)["passed"]);
  const nlohmann::json bench = json("tilesmith bench" + cut + " --time 0.1s");
  ASSERT_EQ(bench["peers"].size(), 2);
  for (const nlohmann::json& peer : bench["peers"]) EXPECT_TRUE(peer["matches"]) << peer;
}

TEST_F(RealPeers, AQuantisedModelIsJudgedLayerByLayer) {
  // The peer's file has the second scale a little off, which moves only values near a tie, or else far off.
  const auto write_model = [&](const std::string& name, float scale) {
    ModelBuilder model;
    const std::string zero = model.constant(TensorData::of<int8_t>(DType::Int8, {}, {0}));
    const auto through_bytes = [&](const std::string& x, const std::string& bytes, float step) {
      model.node("QuantizeLinear", {x, model.constant(floats({}, {step})), zero}, {bytes}, {});
      return model.node("DequantizeLinear", {bytes, model.constant(floats({}, {0.01F})), zero});
    };
    const std::string first = through_bytes(model.input("x", {100, 100}), "first", 0.01F);
    const std::string second = through_bytes(model.node("Sin", {first}), "second", scale);
    model.node("MatMul", {second, model.weights({100, 4})}, {"y"}, {});
    model.output("y");
    write_file(path(name), model.bytes());
  };
  output("mkdir other");
  write_program("other python", "cd other; exec \"$TILESMITH_TEST_PYTHON\" \"$@\"");
  const std::string check = "tilesmith check q.onnx --against onnxruntime --python './other python'";
  write_model("q.onnx", 0.01F);
  write_model("other/q.onnx", 0.01001F);
  EXPECT_THAT(output(check), HasSubstr("ok layer by layer, but for ties"));
  write_model("other/q.onnx", 0.0101F);
  const Outcome outcome = run(check);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("ONNX Runtime first differs at 'second', from QuantizeLinear"));
}

// Each node's outputs are outputs of the model.
class FusedNodes {
 public:
  std::string real(const Shape& shape) { return model.input(fmt::format("in{}", count_++), shape); }
  std::string whole(const Shape& shape, const std::vector<int32_t>& values) {
    return model.constant(TensorData::of(DType::Int32, shape, values));
  }
  // `outputs` has a letter for each output that is wanted, and a dash for one that is not.
  void add(const std::string& op, const std::vector<std::string>& inputs, const Attributes& attributes = {},
           const std::string& outputs = "y") {
    std::vector<std::string> names;
    for (const char letter : outputs) {
      names.push_back(letter == '-' ? "" : fmt::format("{}_{}{}", op, letter, count_++));
      if (letter != '-') model.output(names.back());
    }
    model.node(op.starts_with("Simplified") ? op : "com.microsoft." + op, inputs, names, attributes);
  }

  ModelBuilder model;

 private:
  int count_ = 0;
};

void add_fused_attention(FusedNodes& nodes) {
  ModelBuilder& model = nodes.model;
  const Attribute two = int64_t{2};
  const Attributes heads = {{"num_heads", two}};
  const Attributes causal = {{"num_heads", two}, {"unidirectional", int64_t{1}}};
  const std::string x = nodes.real({2, 3, 6});
  const std::string weights = model.weights({6, 24});
  const std::string bias = model.weights({24});
  const std::string lengths = nodes.whole({2}, {2, 0});
  for (const std::string& mask : {lengths, nodes.whole({4}, {3, 2, 1, 0}), nodes.whole({2, 3}, {1, 0, 1, 0, 1, 1}),
                                  nodes.whole({2, 3, 3}, {1, 0, 1, 0, 1, 1, 1, 1, 0, 0, 0, 1, 1, 1, 1, 1, 0, 0})}) {
    nodes.add("Attention", {x, weights, bias, mask}, {{"num_heads", two}, {"mask_filter_value", -3.0F}});
  }
  nodes.add("Attention", {x, weights, bias, "", "", nodes.real({1, 2, 3, 3})},
            {{"num_heads", two}, {"qkv_hidden_sizes", std::vector<int64_t>{6, 6, 12}}, {"scale", 0.3F}});
  const std::string past = nodes.real({2, 2, 2, 2, 4});
  nodes.add("Attention", {x, weights, bias, nodes.whole({2, 5}, {0, 0, 0, 1, 1, 1, 1, 1, 1, 0}), past},
            {{"num_heads", two}, {"unidirectional", int64_t{1}}, {"mask_filter_value", -3.0F}}, "yp");
  // Unsigned weights, since ONNX Runtime's sums of signed ones saturate on some CPUs.
  const auto bytes = [&](const Shape& shape) { return model.constant(random_tensor(DType::UInt8, shape, 1)); };
  nodes.add("QAttention",
            {model.input("bytes", {2, 3, 6}, DType::UInt8), bytes({6, 24}), bias, model.weights({}, 0.005F, 0.01F),
             model.weights({24}, 0.005F, 0.01F), nodes.whole({2}, {5, 4}), bytes({}), bytes({24}), past},
            causal, "yp");

  const std::string q = nodes.real({2, 3, 8});
  const std::string k = nodes.real({2, 5, 8});
  nodes.add("MultiHeadAttention",
            {q, k, nodes.real({2, 5, 4}), model.weights({20}), nodes.whole({2}, {5, 2}), nodes.real({2, 1, 3, 5})},
            heads);
  nodes.add("MultiHeadAttention", {q, nodes.real({2, 2, 5, 4}), nodes.real({2, 2, 5, 4}), bias}, heads);
  nodes.add("MultiHeadAttention", {q, q, q, bias, "", "", nodes.real({2, 2, 2, 4}), nodes.real({2, 2, 2, 4})}, causal,
            "ykv");
}

void add_fused_layers(FusedNodes& nodes) {
  ModelBuilder& model = nodes.model;
  const std::string x = nodes.real({2, 3, 8});
  const auto row = [&] { return model.weights({8}); };
  nodes.add("Gelu", {x});
  nodes.add("BiasGelu", {x, row()});
  nodes.add("FastGelu", {x, row()});
  nodes.add("QuickGelu", {x});
  nodes.add("SkipLayerNormalization", {x, nodes.real({3, 8}), row(), row(), row()}, {{"epsilon", 0.1F}}, "y--s");
  nodes.add("SkipSimplifiedLayerNormalization", {x, nodes.real({2, 3, 8}), row(), row()}, {{"epsilon", 0.1F}}, "y--s");
  nodes.add("SimplifiedLayerNormalization", {x, model.weights({3, 8})}, {{"axis", int64_t{1}}, {"epsilon", 0.1F}});
  const std::string ids = model.input("ids", {2, 3}, DType::Int32);
  const std::string table = model.weights({5, 8});
  nodes.add("EmbedLayerNormalization", {ids, "", table, model.weights({4, 8}), "", row(), row()}, {}, "ym");
  nodes.add("EmbedLayerNormalization",
            {nodes.whole({2, 3}, {4, 0, 2, 3, 3, 1}), ids, table, model.weights({4, 8}), model.weights({2, 8}), row(),
             row(), nodes.whole({2, 3}, {1, 1, 0, 1, 0, 0}), nodes.whole({1, 3}, {3, 0, 1})},
            {{"epsilon", 0.1F}}, "yms");
  const Attribute yes = int64_t{1};
  nodes.add("FusedMatMul", {x, nodes.real({5, 8})}, {{"transB", yes}, {"alpha", 0.5F}});
  nodes.add("FusedMatMul", {x, nodes.real({2, 3, 5})}, {{"transA", yes}, {"transBatchA", yes}, {"transBatchB", yes}});
  const std::string image = nodes.real({1, 2, 4, 4});
  for (const auto& [name, values] : std::vector<std::pair<std::string, std::vector<float>>>{
           {"Tanh", {0}}, {"LeakyRelu", {0.3F}}, {"Clip", {-0.5F, 1}}, {"HardSigmoid", {0.3F, 0.4F}}}) {
    nodes.add("FusedConv", {image, model.weights({2, 2, 3, 3}), model.weights({2}), image},
              {{"activation", name}, {"activation_params", values}, {"pads", std::vector<int64_t>{1, 1, 1, 1}}});
  }
}

TEST_F(RealPeers, FusedLayersMeanWhatTheyDoInOnnxRuntime) {
  FusedNodes nodes;
  add_fused_attention(nodes);
  add_fused_layers(nodes);
  write_file(path("fused.onnx"), nodes.model.bytes());
  const Outcome outcome =
      run("tilesmith check fused.onnx --rtol 1e-5 --against onnxruntime --python \"$TILESMITH_TEST_PYTHON\"");
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
}

TEST_F(Peers, WhatIsMissingOrBrokenIsNamed) {
  const auto error = [&](const std::string& rest, int status = 1) {
    const Outcome outcome = run("tilesmith bench " + rest);
    EXPECT_EQ(outcome.status, status) << rest;
    return outcome.err;
  };
  const std::string against = model_ + "--against onnxruntime --python ";
  EXPECT_THAT(error(model_ + "--against tensorrt", 2), HasSubstr("'tensorrt' is not onnxruntime or openvino"));
  EXPECT_THAT(error("'matmul(2,2,2)' --against openvino"), HasSubstr("no ONNX file"));
  EXPECT_THAT(error(against + "./none"), HasSubstr("./none does not start as Python"));
  write_program("bare", "echo a banner; exec /usr/bin/python3 -S -E \"$@\"");
  EXPECT_THAT(error(against + "./bare"), HasSubstr("./bare cannot import onnxruntime"));
  output("mkdir crashing; echo 'import os; print(\"last words\", flush=True); os.abort()' > crashing/onnxruntime.py");
  write_program("crashes", "PYTHONPATH=crashing exec /usr/bin/python3 \"$@\"");
  EXPECT_THAT(error(against + "./crashes"), AllOf(HasSubstr("ONNX Runtime "), HasSubstr("last words")));
}

TEST_F(Peers, APrivateEnvironmentIsMadeWithItsProgressHeard) {
  // As `python -I -m venv FOLDER` it copies itself there, and as pip it knows one package.
  write_program("python", R"(if [ "$3" = venv ]; then mkdir -p "$4/bin"; exec cp "$0" "$4/bin/python"; fi
for package; do :; done
[ "$package" = onnxruntime ] || { echo "no version of $package" >&2; exit 1; }
echo "installed $package")");
  std::vector<std::string> lines;
  const auto install = [&](const std::string& name) {
    return install_peers({{name}, path("python")}, path("my env"),
                         [&](const std::string& line) { lines.push_back(line); }, {});
  };
  EXPECT_EQ(install("onnxruntime"), path("my env/bin/python"));
  EXPECT_EQ(lines.back(), "installed onnxruntime");
  EXPECT_THAT([&] { install("openvino"); }, ::testing::ThrowsMessage<UserError>(HasSubstr("no version of openvino")));
}

TEST(PeerProfile, KernelsFindTheirTasksByTheNamesThatTheyKeep) {
  ModelBuilder model;
  add_layers(model);
  const ImportedModel imported = model.import({.dims = {{"batch", 1}}});
  const Program program = extract_program(imported);
  const auto key_of = [&](const std::string& start) {
    return std::ranges::find_if(program.tasks, [&](const Task& task) { return task.name.starts_with(start); })->key;
  };
  const std::map<std::string, double> shares = shares_by_task(
      {{{"wide_relu_nchwc"}, 4}, {{"ReorderOutput"}, 1}, {{"its own", "narrow", "wave"}, 2}, {{"widest"}, 1}},
      imported.graph, program);
  EXPECT_EQ(shares, (std::map<std::string, double>{{key_of("conv 3x3"), 0.5}, {key_of("conv 1x1"), 0.25}}));
}

}  // namespace
}  // namespace tilesmith::testing
