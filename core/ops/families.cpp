#include "ops/families.h"

namespace tilesmith {

std::span<const OperatorFamily> operator_families() {
  static const OperatorFamily kFamilies[] = {
      {"Convolution", convolution_operators()},
      {"Matrix products", matrix_operators()},
      {"Pooling", pooling_operators()},
      {"Batch normalization", batch_norm_operators()},
      {"Views", view_operators()},
      {"Constants and control", constant_operators()},
      {"Sequences and optionals", sequence_operators()},
      {"Sizes that values decide", data_sized_operators()},
      {"Random values", random_operators()},
      {"Softmax", softmax_operators()},
      {"Arithmetic, comparison and logic", arithmetic_operators()},
      {"Activations", activation_operators()},
      {"Reductions", reduction_operators()},
      {"Normalisation", normalization_operators()},
      {"Resizing", resize_operators()},
      {"Padding and rearranging", rearrange_operators()},
      {"Gather and scatter", gather_operators()},
      {"Sorting", top_k_operators()},
      {"Ranges, diagonals and codes", generator_operators()},
      {"Einsum", einsum_operators()},
      {"Attention", attention_operators()},
      {"Recurrent layers", recurrent_operators()},
      {"Prefixes", cumulative_operators()},
      {"Layers of language models", language_layer_operators()},
      {"Sampling between pixels", sampling_operators()},
      {"Signals", signal_operators()},
      {"Bits", bit_operators()},
      {"Losses", loss_operators()},
      {"Quantising", quantize_operators()},
      {"Quantised products", quantized_product_operators()},
      {"Quantised layers", quantized_layer_operators()},
      {"Weights in blocks", block_weight_operators()},
      {"Fused layers", fused_layer_operators()},
      {"Fused attention", fused_attention_operators()},
      {"Fused layers of decoders", decoder_operators()},
      {"Withdrawn experimental operators", experimental_operators()},
  };
  return kFamilies;
}

const Operator* find_operator(std::string_view name) {
  for (const OperatorFamily& family : operator_families()) {
    for (const Operator& op : family.operators) {
      if (op.name == name) return &op;
    }
  }
  return nullptr;
}

}  // namespace tilesmith
