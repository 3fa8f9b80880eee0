// A model's sizes as people write them, on the command line and in the window: values, ranges and state.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "onnx/import.h"
#include "records/records.h"

namespace tilesmith {

// A fixed size is a range of one value. A refusal says how to write it.
Result<Interval> parse_size_range(std::string_view text);                        // "8" or "1..512"
Result<std::vector<Interval>> parse_ranged_shape(std::string_view text);         // "1x3x32..960x32..960" or "scalar"
Result<std::vector<int64_t>> parse_typical_sizes(std::string_view text);         // "1,16,128"; ascending and distinct
Result<std::pair<std::string, std::string>> parse_state(std::string_view text);  // "OUTPUT=INPUT"

std::string range_text(const Interval& range);
std::string ranged_shape_text(const std::vector<Interval>& shape);

// Each takes the place of what was given for the name before.
void set_dim(RememberedSizes& sizes, const std::string& name, const Interval& range);
void set_shape(RememberedSizes& sizes, const std::string& input, const std::vector<Interval>& shape);
// What is given for a name, fixed or not.
std::optional<Interval> dim_of(const RememberedSizes& sizes, const std::string& name);
std::optional<std::vector<Interval>> shape_of(const RememberedSizes& sizes, const std::string& input);

RememberedSizes sizes_in(const ImportOptions& options);
ImportOptions with_sizes(ImportOptions options, const RememberedSizes& sizes);  // added to its own

std::vector<std::string> size_words(const RememberedSizes& sizes);  // of the command line, not yet quoted

}  // namespace tilesmith
