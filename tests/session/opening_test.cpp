// Opening models and tensor files.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/files.h"
#include "base/npy.h"
#include "session/deployment.h"
#include "session/overview.h"
#include "support/models.h"

namespace tilesmith {
namespace {

using ::testing::ElementsAre;
using testing::floats;
using ::testing::HasSubstr;
using testing::integers;
using ::testing::ThrowsMessage;
using namespace std::string_literals;

class Opening : public ::testing::Test {
 protected:
  std::string written(const std::string& name, ByteView content) const {
    write_file(folder.path() / name, content);
    return (folder.path() / name).string();
  }

  // `layers` equal products, one after another.
  std::string chain(const std::string& name, int64_t batch, int layers) const {
    testing::ModelBuilder model;
    std::string value = model.input("x", {batch, 8});
    for (int layer = 0; layer < layers; ++layer)
      value = model.node("Relu", {model.node("MatMul", {value, model.weights({8, 8})})});
    model.output(value);
    return written(name, model.bytes());
  }

  TensorData read_npy(const std::string& header, const std::string& data) const {
    const std::string file = "\x93NUMPY\x01\x00"s + static_cast<char>(header.size()) + '\0' + header + data;
    return read_tensor_file(written("x.npy", as_byte_view(file)));
  }

  TemporaryFolder folder;
};

TEST_F(Opening, SeveralModelsShareTasksAndEachTakesItsOwnBindings) {
  const std::vector<std::string> sources{chain("dynamic.onnx", -1, 2), chain("fixed.onnx", 4, 3), "softmax(2,2)"};
  const std::vector<Task> tasks = merged_tasks(open_models(sources, {.bindings = {.dims = {{"batch", 4}}}}));
  ASSERT_EQ(tasks.size(), 2);
  EXPECT_EQ(tasks[0].weight, 5);
  EXPECT_THAT([&] { open_models(sources, {.bindings = {.dims = {{"bacth", 4}}}}); },
              ThrowsMessage<UserError>(HasSubstr("none of the models has the symbolic size 'bacth'")));
}

TEST_F(Opening, ATaskFileThatWasWrittenByHandOpens) {
  const std::string text =
      "// mine\r\n{\"format\": 1.0, \"tasks\": [{\"key\": \"matmul(4, 4, 4)\", \"weight\": 2.0}]}\r\n";
  EXPECT_EQ(open_model(written("TASKS.JSON", as_byte_view(text)))->program.tasks.at(0).weight, 2);
  EXPECT_THAT([&] { open_model(written("cut.json", as_byte_view(text.substr(0, 30)))); },
              ThrowsMessage<UserError>(HasSubstr("cut.json: parse error at line 2")));
}

TEST_F(Opening, FusionIsAnOptionOfTheCall) {
  const std::string source = chain("m.onnx", 4, 1);
  EXPECT_EQ(open_model(source, {.fuse = false})->program.tasks.size(), 2);
  EXPECT_THAT(open_model(source)->program.tasks.at(0).ops, ElementsAre("MatMul", "Relu"));
}

TEST_F(Opening, AnUnboundModelOpensButCannotBeBuilt) {
  const ModelPtr model = open_model(chain("m.onnx", -1, 1));
  EXPECT_FALSE(model->is_complete());
  EXPECT_THAT(input_names(*model), ElementsAre("x"));
  EXPECT_THAT([&] { run_model(Session({.store = folder.path() / "db"}), *model, {}); },
              ThrowsMessage<UserError>(HasSubstr("--dim batch=")));
}

TEST_F(Opening, AnUntunedModelHasAnEstimateAndMakesNoStore) {
  const Session session({.store = folder.path() / "db"});
  const Overview overview = model_overview(session, {open_model(chain("m.onnx", 4, 3))});
  const TaskRow& row = overview.tasks.at(0);
  EXPECT_FALSE(row.timed());
  EXPECT_GT(row.time.ms, 0);
  EXPECT_DOUBLE_EQ(overview.estimate.ms, 3 * row.time.ms);
  EXPECT_DOUBLE_EQ(row.share, 1);
  EXPECT_FALSE(std::filesystem::exists(folder.path() / "db"));
}

TEST_F(Opening, InputsAreCheckedByNameTypeAndShape) {
  const ModelPtr model = open_model("matmul(1,1,2)");
  const TensorData a = floats({1, 2}, {1, 2});
  EXPECT_THAT([&] { ordered_inputs(*model, {{"A", a}}); }, ThrowsMessage<UserError>(HasSubstr("--input B=FILE")));
  EXPECT_THAT([&] { ordered_inputs(*model, {{"B", a}}, 0); },
              ThrowsMessage<UserError>(HasSubstr("is float32 2x1, but its value is float32 1x2")));
  EXPECT_THAT([&] { ordered_inputs(*model, {{"Z", a}}, 0); },
              ThrowsMessage<UserError>(HasSubstr("no input 'Z'; it has A, B")));
  EXPECT_EQ(ordered_inputs(*model, {{"A", a}}, 0).at(0), a);
}

TEST_F(Opening, AFloatOfAnyWidthFitsAFloatInputAndIsOtherwiseCalledWhatItIs) {
  const TensorData doubles = TensorData::of<double>(DType::Float64, {1, 2}, {0.1, 2});
  EXPECT_EQ(ordered_inputs(*open_model("matmul(1,1,2)"), {{"A", doubles}}, 0).at(0), floats({1, 2}, {0.1F, 2}));

  testing::ModelBuilder builder;
  builder.output(builder.node("Neg", {builder.input("x", {1, 2}, DType::Int64)}));
  const ModelPtr model = open_model(written("neg.onnx", builder.bytes()));
  const auto given = [&](const TensorData& value) { return ordered_inputs(*model, {{"x", value}}).at(0); };
  EXPECT_THAT([&] { given(doubles); }, ThrowsMessage<UserError>(HasSubstr("its value is float64")));
  EXPECT_EQ(given(TensorData::of<uint32_t>(DType::UInt32, {1, 2}, {1, 4'000'000'000})),
            integers({1, 4'000'000'000}).reshaped({1, 2}));
  EXPECT_THAT([&] { given(TensorData::of<uint64_t>(DType::UInt64, {1, 2}, {1, uint64_t{1} << 63})); },
              ThrowsMessage<UserError>(HasSubstr("its value is uint64")));
}

TEST_F(Opening, NpyFilesAreReadInAnyOrderOfBytesAndElements) {
  EXPECT_EQ(read_npy("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }", "\0\1\0\4\0\2\0\5\0\3\xFF\xFF"s),
            TensorData::of<int16_t>(DType::Int16, {2, 3}, {1, 2, 3, 4, 5, -1}));
  EXPECT_EQ(read_npy("{'descr': '<f8', 'fortran_order': False, 'shape': (), }", "\0\0\0\0\0\0\xF8\x3F"s),
            TensorData::of<double>(DType::Float64, {}, {1.5}));
  EXPECT_EQ(read_npy("{'descr': '<f2', 'fortran_order': False, 'shape': (1,), }", "\0\xC0"s),
            TensorData::of<uint16_t>(DType::Float16, {1}, {0xc000}));
  EXPECT_EQ(read_npy("{'descr': '<u8', 'fortran_order': False, 'shape': (), }", "\1\0\0\0\0\0\0\x80"s),
            TensorData::of<uint64_t>(DType::UInt64, {}, {(uint64_t{1} << 63) + 1}));
  EXPECT_EQ(parse_npy(to_npy(TensorData::of<uint16_t>(DType::BFloat16, {1}, {0x3fc0}))), floats({1}, {1.5}));
  for (const TensorData& tensor : {integers({1, -2}), floats({0, 3}, {}), floats({}, {7})}) {
    EXPECT_EQ(read_tensor_file(written("y.npy", to_npy(tensor))), tensor);
  }
}

TEST_F(Opening, ABadNpyFileIsNamedWithItsFault) {
  const auto fails_with = [](const char* text) {
    return ThrowsMessage<UserError>(::testing::AllOf(HasSubstr("x.npy: "), HasSubstr(text)));
  };
  EXPECT_THAT([&] { read_npy("{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }", "1234"); },
              fails_with("holds 4 bytes"));
  EXPECT_THAT([&] { read_npy("{'descr': '|O', 'fortran_order': False, 'shape': (1,), }", ""); },
              fails_with("not supported"));
  EXPECT_THAT([&] { read_npy("{'descr': '<f4', 'fortran_order': False}", ""); }, fails_with("no 'shape'"));
  EXPECT_THAT([&] { read_tensor_file(written("x.npy", as_byte_view("PK\3\4"))); }, fails_with(".npz"));
}

}  // namespace
}  // namespace tilesmith
