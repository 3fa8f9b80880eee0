// The node cases of ONNX's current release, which write_cases.py puts in the folder that TILESMITH_ONNX_CASES names.
#include <gtest/gtest.h>

#include <cstdlib>

#include "conformance/program_batch.h"
#include "conformance/stored_case.h"
#include "tasks/extract.h"

namespace tilesmith::testing {
namespace {

constexpr int kShards = 4;

class ReleaseCases : public ::testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    const char* folder = std::getenv("TILESMITH_ONNX_CASES");
    if (folder == nullptr || *folder == '\0') GTEST_SKIP() << "TILESMITH_ONNX_CASES is not set";
    folders_ = case_folders(folder);
  }

  std::vector<std::filesystem::path> folders_;
};

// With the shards, which find none of the accepted cases wrong, this gives the number that are right.
TEST_F(ReleaseCases, AsManyAreAcceptedAsTheManualSaysAndTheRestAreUnsupported) {
  int accepted = 0;
  for (const std::filesystem::path& folder : folders_) {
    try {
      import_onnx(folder / "model.onnx", StoredCase(folder).bindings()).require_complete();
      ++accepted;
    } catch (const UserError& error) {
      EXPECT_EQ(error.kind(), UserError::Kind::Unsupported) << error.what();
    }
  }
  EXPECT_EQ(folders_.size(), 2199U);
  EXPECT_EQ(accepted, 2073);
}

TEST_P(ReleaseCases, NoneIsWrong) {
  ProgramBatch batch;
  std::vector<StoredCase> accepted;
  // Neighbours share tasks, which a batch compiles once.
  for (size_t i = folders_.size() * GetParam() / kShards; i < folders_.size() * (GetParam() + 1) / kShards; ++i) {
    const StoredCase stored(folders_[i]);
    try {
      const Program program = stored.program();
      if (stored.is_random()) continue;
      if (program.control) {  // a batch is straight
        EXPECT_EQ(element_mismatch(run_compiled(program, stored.inputs(program)), stored.expected()), "")
            << stored.name();
        continue;
      }
      batch.add(program, stored.inputs(program));
      accepted.push_back(stored);
    } catch (const UserError& error) {
      EXPECT_EQ(error.kind(), UserError::Kind::Unsupported) << error.what();
    }
  }
  std::string bad_index;
  const auto outputs = batch.split(run_compiled(batch.program(), batch.inputs(), &bad_index));
  EXPECT_EQ(bad_index, "");
  for (size_t i = 0; i < accepted.size(); ++i) {
    // These store a float32 transform's rounding noise where the exact value is 0.
    const auto compare =
        accepted[i].name().find("dft_inverse") != std::string::npos ? model_mismatch : element_mismatch;
    EXPECT_EQ(compare(outputs[i], accepted[i].expected()), "") << accepted[i].name();
  }
}

// `run` fixes an input that decides a size or a branch. An export must take it as data.
TEST_P(ReleaseCases, NoneIsWrongWithItsSizesFromData) {
  int taken = 0;
  for (size_t i = GetParam(); i < folders_.size(); i += kShards) {
    const StoredCase stored(folders_[i]);
    if (stored.is_random() || stored.operators().size() > 3) continue;
    try {
      ImportOptions options = stored.bindings();
      options.values_are_samples = true;
      options.bounds.general = 32;
      const ImportedModel model = import_onnx(folders_[i] / "model.onnx", options);
      if (!model.is_complete() || model.flow.control.is_straight()) continue;
      const Program program = extract_program(model);
      EXPECT_EQ(element_mismatch(run_compiled(program, stored.inputs(program)), stored.expected()), "")
          << stored.name();
      ++taken;
    } catch (const UserError& error) {
      EXPECT_EQ(error.kind(), UserError::Kind::Unsupported) << stored.name() << ": " << error.what();
    }
  }
  EXPECT_GT(taken, 10);
}

INSTANTIATE_TEST_SUITE_P(All, ReleaseCases, ::testing::Range(0, kShards));

}  // namespace
}  // namespace tilesmith::testing
