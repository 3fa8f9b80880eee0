// ONNX's own backend cases, from libonnx-testdata, through compiled default schedules.
#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <regex>

#include "conformance/program_batch.h"
#include "conformance/stored_case.h"

namespace tilesmith::testing {
namespace {

const std::filesystem::path kData = "/usr/share/libonnx-testdata/data";
constexpr int kShards = 4;

constexpr const char* kFractionalLength =
    "align_corners was computed with the output's length before it is rounded down";

// Cases whose stored answer contradicts today's specification.
const std::map<std::string, std::string> kContradictions = {
    {"test_maxunpool_export_with_output_shape", "the indices were counted in a smaller tensor than the output"},
    {"test_resize_downsample_scales_cubic_align_corners", kFractionalLength},
    {"test_resize_downsample_scales_linear_align_corners", kFractionalLength},
};

bool is_in_scope(const StoredCase& stored) {
  static const std::regex kLeftOut(
      "Adagrad|Adam|Momentum|Gradient|Bernoulli|Random.*|StringNormalizer|TfIdfVectorizer|Sequence.*|"
      "SplitToSequence|Optional.*|NonZero|Unique|Compress|NonMaxSuppression|Loop|"
      "Scan|DFT");
  const auto is_left_out = [](const std::string& op) { return std::regex_match(op, kLeftOut); };
  return stored.has_only_core_types() && stored.name().find("training") == std::string::npos &&
         std::ranges::none_of(stored.operators(), is_left_out);
}

// Only a case that is out of scope may be refused, and only as unsupported.
std::optional<Program> open_case(const StoredCase& stored) {
  try {
    return stored.program();
  } catch (const UserError& error) {
    EXPECT_FALSE(is_in_scope(stored)) << stored.name() << ": " << error.what();
    EXPECT_EQ(error.kind(), UserError::Kind::Unsupported) << stored.name() << ": " << error.what();
  }
  return std::nullopt;
}

void expect_stored_answer(const StoredCase& stored, const std::vector<TensorData>& outputs) {
  const std::string fault = element_mismatch(outputs, stored.expected());
  if (const auto listed = kContradictions.find(stored.name()); listed != kContradictions.end()) {
    EXPECT_NE(fault, "") << stored.name() << " is listed because " << listed->second;
  } else {
    EXPECT_EQ(fault, "") << stored.name();
  }
}

int64_t count_in_scope(std::string_view suite) {
  return std::ranges::count_if(case_folders(kData / suite),
                               [](const auto& folder) { return is_in_scope(StoredCase(folder)); });
}

TEST(BackendCases, TheScopeIsWhatTheManualSays) {
  EXPECT_EQ(count_in_scope("node"), 737);
  EXPECT_EQ(count_in_scope("pytorch-converted"), 82);
  EXPECT_EQ(count_in_scope("pytorch-operator"), 30);
}

class BackendShard : public ::testing::TestWithParam<int> {};

TEST_P(BackendShard, CasesInScopePassAndOthersPassOrAreRefused) {
  ProgramBatch batch;
  std::vector<StoredCase> accepted;
  for (const char* suite : {"node", "pytorch-converted", "pytorch-operator", "simple"}) {
    const std::vector<std::filesystem::path> folders = case_folders(kData / suite);
    for (size_t i = GetParam(); i < folders.size(); i += kShards) {
      const StoredCase stored(folders[i]);
      // These files hold bfloat16 as uint16, which does not fit their models. The current release's are sound.
      if (stored.name().find("BFLOAT16") != std::string::npos) continue;
      const std::optional<Program> program = open_case(stored);
      if (!program || stored.is_random()) continue;
      if (program->control) {
        expect_stored_answer(stored, run_compiled(*program, stored.inputs(*program)));
        continue;
      }
      batch.add(*program, stored.inputs(*program));
      accepted.push_back(stored);
    }
  }
  const std::vector<std::vector<TensorData>> outputs = batch.split(run_compiled(batch.program(), batch.inputs()));
  for (size_t i = 0; i < accepted.size(); ++i) expect_stored_answer(accepted[i], outputs[i]);
}

INSTANTIATE_TEST_SUITE_P(All, BackendShard, ::testing::Range(0, kShards));

}  // namespace
}  // namespace tilesmith::testing
