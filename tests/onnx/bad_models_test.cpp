// A file that is not a sound model fails with status 1, and the message names the file and the cause.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <onnx/onnx_pb.h>

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/files.h"
#include "support/models.h"

namespace tilesmith {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using testing::floats;
using ::testing::HasSubstr;
using testing::integers;
using testing::ModelBuilder;

class BadModels : public ::testing::Test {
 protected:
  std::string failure(ByteView content) {
    write_file(path, content);
    try {
      import_onnx(path);
    } catch (const UserError& error) {
      EXPECT_EQ(error.kind(), UserError::Kind::Failed);
      EXPECT_THAT(error.what(), HasSubstr(path.string()));
      return error.what();
    }
    return "it opened";
  }

  // Of a model with the input x, whose output is what `build` returns.
  std::string failure(const std::function<std::string(ModelBuilder&)>& build) {
    ModelBuilder model;
    model.input("x", {2, 3});
    model.output(build(model));
    return failure(model.bytes());
  }

  // Adds x to weights that lie in another file.
  static std::string with_external_weights(ModelBuilder& model, const std::map<std::string, std::string>& entries) {
    std::string sum = model.node("Add", {"x", model.weights({3})});
    onnx::TensorProto& tensor = *model.proto().mutable_graph()->mutable_initializer(0);
    tensor.clear_raw_data();
    tensor.set_data_location(onnx::TensorProto::EXTERNAL);
    for (const auto& [key, value] : entries) {
      onnx::StringStringEntryProto& entry = *tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
    return sum;
  }

  std::string external_failure(const std::map<std::string, std::string>& entries) {
    return failure([&](ModelBuilder& model) { return with_external_weights(model, entries); });
  }

  void SetUp() override {
    fs::create_directories(folder / "data");
    write_file(folder / "data/weights.bin", floats({4}, {9, 1, 2, 3}).bytes());
  }

  TemporaryFolder temporary;
  fs::path folder = temporary.path() / "models";
  fs::path path = folder / "my model.onnx";
};

TEST_F(BadModels, OtherKindsOfFileAreRecognised) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "empty"},
      {"\n\n<!DOCTYPE html>\n<html lang=\"en\">", "HTML"},
      {"\xef\xbb\xbf<html>\r\n", "HTML"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "git lfs pull"},
      {"\x1c\0\0\0TFL3\x14\0 \0"s, "TFLite"},
      {"PK\x03\x04\0\0\x08\x08"s, "PyTorch"},
      {"\x80\x02\x8a\nl\xfc\x9c", "PyTorch"},
      {"\x89HDF\r\n\x1a\n", "Keras"},
      {"just some text", "not an ONNX model"},
  };
  for (const auto& [content, cause] : cases) EXPECT_THAT(failure(as_byte_view(content)), HasSubstr(cause));
  EXPECT_THAT([&] { import_onnx(folder / "absent.onnx"); },
              ::testing::ThrowsMessage<UserError>(HasSubstr("absent.onnx")));
  EXPECT_THAT([&] { import_onnx(folder); }, ::testing::ThrowsMessage<UserError>(HasSubstr("directory")));
}

TEST_F(BadModels, AFileCutShortAnywhereIsCalledTruncated) {
  ModelBuilder model;
  model.output(model.node("Add", {model.input("x", {3}), model.weights({3})}));
  const Bytes whole = model.bytes();
  for (size_t length = 1; length < whole.size(); ++length) {
    EXPECT_THAT(failure(ByteView(whole).first(length)), HasSubstr("truncated")) << length;
  }
  EXPECT_EQ(failure(whole), "it opened");
}

TEST_F(BadModels, BrokenGraphsNameTheValueOrNodeAtFault) {
  EXPECT_THAT(failure([](ModelBuilder& model) {
                model.node("Add", {"x", "b"}, {"a"}, {});
                model.node("Relu", {"a"}, {"b"}, {});
                return "b";
              }),
              HasSubstr("cycle through 'a'"));
  EXPECT_THAT(failure([](ModelBuilder& model) { return model.node("Relu", {"lost"}); }), HasSubstr("'lost'"));
  EXPECT_THAT(failure([](ModelBuilder& model) { return model.node("Relu", {"x"}, {"x"}, {}), "x"; }), HasSubstr("'x'"));
  EXPECT_THAT(failure([](ModelBuilder& model) { return model.node("MatMul", {"x", "x"}, {"y"}, {}), "y"; }),
              HasSubstr("the MatMul node 'y': float32[2x3] and float32[2x3] cannot be multiplied"));
  EXPECT_THAT(failure([](ModelBuilder& model) {
                model.constant(floats({2}, {1, 2}), "w");
                model.proto().mutable_graph()->mutable_initializer(0)->set_dims(0, 3);
                return "w";
              }),
              HasSubstr("'w' has the shape 3 but holds 2 values"));
}

TEST_F(BadModels, SizesPastTheLimitAreRefusedWithoutBeingAllocated) {
  const auto filled = [&](const Shape& shape) {
    return failure(
        [&](ModelBuilder& model) { return model.node("ConstantOfShape", {model.constant(integers(shape))}); });
  };
  EXPECT_THAT(filled({1LL << 40, 1LL << 40}), HasSubstr("overflows"));
  EXPECT_THAT(filled({1 << 20, 1 << 20}), HasSubstr("over the limit of 8 GiB"));
  EXPECT_THAT(failure([](ModelBuilder& model) {
                const Attributes one = {{"value", integers({1})}};
                return model.node("Reshape",
                                  {"x", model.node("ConstantOfShape", {model.constant(integers({1 << 30}))}, one)});
              }),
              HasSubstr("too large for a setting"));
  EXPECT_THAT(filled({-3}), HasSubstr("negative"));
  EXPECT_THAT(failure([](ModelBuilder& model) { return model.input("huge", {1 << 30, 1 << 30}); }), HasSubstr("limit"));
}

// Function i calls function `next(i)` `calls` times.
std::string call_functions(ModelBuilder& model, int count, int calls, const std::function<int(int)>& next) {
  for (int i = 0; i < count; ++i) {
    onnx::FunctionProto& function = *model.proto().add_functions();
    function.set_name("F" + std::to_string(i));
    function.add_input("v0");
    function.add_output("v" + std::to_string(calls));
    for (int call = 0; call < calls; ++call) {
      onnx::NodeProto& node = *function.add_node();
      node.set_op_type(next(i) < count ? "F" + std::to_string(next(i)) : "Relu");
      node.add_input("v" + std::to_string(call));
      node.add_output("v" + std::to_string(call + 1));
    }
  }
  return model.node("F0", {"x"});
}

TEST_F(BadModels, FunctionsThatExpandPastTheLimitsAreRefused) {
  const auto chain = [&](int count, int calls) {
    return failure(
        [&](ModelBuilder& model) { return call_functions(model, count, calls, [](int i) { return i + 1; }); });
  };
  EXPECT_EQ(chain(kMaxNesting, 1), "it opened");
  EXPECT_THAT(chain(kMaxNesting + 1, 1), HasSubstr("nested more than 24 deep"));
  EXPECT_THAT(chain(20, 10), HasSubstr("more nodes than the limit of 250000"));
  EXPECT_THAT(failure([](ModelBuilder& model) { return call_functions(model, 2, 1, [](int i) { return 1 - i; }); }),
              HasSubstr("nested"));
}

TEST_F(BadModels, ExternalDataIsReadBesideTheModel) {
  ModelBuilder model;
  model.input("x", {3});
  model.output(with_external_weights(model, {{"location", "data/weights.bin"}, {"offset", "4"}, {"length", "12"}}));
  write_file(path, model.bytes());
  const Program program = extract_program(import_onnx(path));
  EXPECT_EQ(testing::evaluate_program(program, {floats({3}, {10, 20, 30})})[0], floats({3}, {11, 22, 33}));
}

TEST_F(BadModels, ExternalDataMayBeLinkedAlongWithItsModel) {
  ModelBuilder model;
  model.input("x", {3});
  model.output(with_external_weights(model, {{"location", "model.data"}}));
  write_file(folder / "data/model.bin", model.bytes());
  const fs::path links = temporary.path() / "snapshot";
  fs::create_directory(links);
  fs::create_symlink(folder / "data/model.bin", links / "model.onnx");
  fs::create_symlink(folder / "data/weights.bin", links / "model.data");
  const Program program = extract_program(import_onnx(links / "model.onnx"));
  EXPECT_EQ(testing::evaluate_program(program, {floats({3}, {10, 20, 30})})[0], floats({3}, {19, 21, 32}));
}

TEST_F(BadModels, ExternalDataThatDoesNotFitNamesItsFile) {
  const std::string file = "data/weights.bin";
  EXPECT_THAT(external_failure({{"location", "gone.bin"}}), HasSubstr("gone.bin: No such file"));
  EXPECT_THAT(external_failure({{"location", file}, {"offset", "8"}}), HasSubstr("weights.bin is too short"));
  EXPECT_THAT(external_failure({{"location", file}, {"offset", "18446744073709551612"}}), HasSubstr("too short"));
  EXPECT_THAT(external_failure({{"location", file}, {"offset", "-4"}}), HasSubstr("the offset '-4'"));
  EXPECT_THAT(external_failure({{"location", file}, {"length", "8"}}), HasSubstr("takes 12 bytes, but is given 8"));
  EXPECT_THAT(external_failure({}), HasSubstr("names no file"));
}

TEST_F(BadModels, ExternalDataNeverComesFromOutsideTheModelsFolder) {
  const fs::path outside = temporary.path() / "models-other.bin";
  fs::copy_file(folder / "data/weights.bin", outside);
  fs::create_symlink(outside, folder / "link.bin");
  for (const std::string& location :
       {"../models-other.bin"s, "data/../../models-other.bin"s, outside.string(), "link.bin"s}) {
    EXPECT_THAT(external_failure({{"location", location}}), HasSubstr(location + " is outside the model's folder"));
  }
}

}  // namespace
}  // namespace tilesmith
