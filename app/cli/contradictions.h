// Options that contradict each other. One of them counts, and a warning says which.
#pragma once

#include <string_view>

#include "arguments.h"
#include "onnx/import.h"
#include "session/tensor_files.h"

namespace tilesmith::cli {

// `kept` and `dropped` are options with their values, as typed.
void warn_of_contradiction(std::string_view kept, std::string_view dropped);

// About an option that takes one value and is given several, and about --top with --all.
void warn_of_repeats(const Arguments& arguments);

// About each name for which `dropped` has another value than `kept`. Both options are named without a value.
void warn_of_overridden(const NamedTensors& kept, std::string_view kept_option, const NamedTensors& dropped,
                        std::string_view dropped_option);

// Of a --dim and a --shape, the later counts.
void rank_sizes_by_position(const Arguments& arguments, ImportOptions& options);

}  // namespace tilesmith::cli
