// Replays corpus/: good inputs that the fuzzers start from, named good_*, and all that they have found.
#include <gtest/gtest.h>

#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "fuzz/readers.h"
#include "support/environment.h"

namespace tilesmith::testing {
namespace {

bool accepts(Reader reader, ByteView bytes) {
  try {
    reader(bytes);
    return true;
  } catch (const UserError&) {
    return false;
  }
}

TEST(Corpus, GoodInputsAreAcceptedAndFindingsDoNoHarm) {
  for (const auto& [name, reader] : readers()) {
    int good = 0;
    for (const auto& entry : std::filesystem::directory_iterator(source_folder() / "tests/fuzz/corpus" / name)) {
      SCOPED_TRACE(entry.path().string());
      const Bytes bytes = read_file(entry.path());
      if (entry.path().filename().string().starts_with("good_")) {
        EXPECT_NO_THROW(reader(bytes));
        ++good;
      } else {
        EXPECT_NO_THROW(accepts(reader, bytes));
      }
    }
    EXPECT_GT(good, 0) << name;
  }
}

}  // namespace
}  // namespace tilesmith::testing
