// Each family's table, from the file of that name.
#pragma once

#include "ops/operator.h"

namespace tilesmith {

std::span<const Operator> convolution_operators();
std::span<const Operator> matrix_operators();
std::span<const Operator> pooling_operators();
std::span<const Operator> batch_norm_operators();
std::span<const Operator> view_operators();
std::span<const Operator> constant_operators();
std::span<const Operator> softmax_operators();

std::span<const Operator> arithmetic_operators();
std::span<const Operator> activation_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> normalization_operators();
std::span<const Operator> resize_operators();
std::span<const Operator> rearrange_operators();
std::span<const Operator> gather_operators();
std::span<const Operator> top_k_operators();
std::span<const Operator> generator_operators();
std::span<const Operator> einsum_operators();
std::span<const Operator> experimental_operators();
std::span<const Operator> attention_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> cumulative_operators();
std::span<const Operator> language_layer_operators();
std::span<const Operator> sampling_operators();
std::span<const Operator> signal_operators();
std::span<const Operator> bit_operators();
std::span<const Operator> loss_operators();
std::span<const Operator> data_sized_operators();
std::span<const Operator> random_operators();
std::span<const Operator> sequence_operators();
std::span<const Operator> quantize_operators();
std::span<const Operator> quantized_product_operators();
std::span<const Operator> quantized_layer_operators();
std::span<const Operator> block_weight_operators();
std::span<const Operator> fused_layer_operators();
std::span<const Operator> fused_attention_operators();
std::span<const Operator> decoder_operators();

}  // namespace tilesmith
