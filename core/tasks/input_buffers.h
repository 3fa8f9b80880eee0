// Real values for a task's arguments, such as a Gather's indices, on which its trials run in the place of random ones.
// An argument holds them in Tensor::table, laid out by its strides. They are stored with the DAG, but are no part of
// its key or its code.
#pragma once

#include <map>
#include <string>

#include "tasks/program.h"

namespace tilesmith {

constexpr int64_t kMaxBufferElements = int64_t{1} << 22;

// Gives each named input's value to the tasks that read the input directly. A name that the program does not take is
// skipped. Throws UserError if a value does not fit its input.
void carry_inputs(Program& program, const std::map<std::string, TensorData>& values);

// Throws UserError unless the value has the input's type, and a shape in its range.
void require_fit(const Program& program, const Buffer& input, const TensorData& value);

bool has_buffers(const Dag& dag);
Dag without_buffers(Dag dag);

}  // namespace tilesmith
