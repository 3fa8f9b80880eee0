// From the words of a command line to models, tensors and tasks.
#pragma once

#include <string>
#include <vector>

#include "arguments.h"
#include "session/model.h"
#include "session/tensor_files.h"

namespace tilesmith::cli {

template <typename... Args>
[[noreturn]] void misuse(fmt::format_string<Args...> format, Args&&... args) {
  throw UserError(fmt::format(format, std::forward<Args>(args)...), UserError::Kind::Usage);
}

// Prints their notices. They are complete, unless --partial was given, and carry the values of --input.
std::vector<ModelPtr> open_all(const Arguments& arguments);

// The one model, though it may leave sizes open or have unsupported nodes.
ModelPtr open_as_it_is(const Arguments& arguments);

struct ModelWithData {
  ModelPtr model;
  TestData data;
};

// Reads --input, --expect and --data, and opens the one model with the inputs' sizes.
ModelWithData open_with_data(const Arguments& arguments, bool is_sample = false);

// Whether the text is the start of the key, or else a part of the name.
bool names_task(const std::string& text, const std::string& key, const std::string& name);

// Says so if the store does not exist, since a mistyped --db would otherwise pass unnoticed.
void notice_missing_store(const Arguments& arguments);

}  // namespace tilesmith::cli
