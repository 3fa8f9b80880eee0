// Sizes of inputs that follow from others, as a decoder's mask is as long as its past and its new tokens together.
//
// Where other sizes vary, a name is tied if it spells a formula, if a state's output grows to it, or if no option gives
// it. It then stands for what the model computes for an output's dimension of that name. Failing that, an option makes
// it a variable, and otherwise it is the formula that it spells. The outputs come first because names can be wrong:
// "past_sequence_length + 1" is written for any number of new tokens.
#pragma once

#include "onnx/importer.h"

namespace tilesmith {

// As bind_inputs, with the states, and with formulas for the tied sizes. An option for one becomes a limit.
BoundInputs bind_tied_inputs(const ImportJob& job);

}  // namespace tilesmith
