// The rewrites that have a name and nothing more to say. winograd.h and operand_rewrites.h have the others.
#pragma once

#include <array>
#include <optional>

#include "schedule/weighted_product.h"

namespace tilesmith {

enum class Algorithm {
  Strassen,          // seven products of half the size in the place of eight
  Pairs,             // Winograd's inner product: additions take the place of a third of the multiplications
  AcrossGroups,      // a copy of a grouped convolution's input has the groups side by side, for a vector's lanes
  Planar,            // a copy of the input has the positions along a row side by side, likewise
  WeightsInEachRun,  // each run transforms the weights of a product of Winograd's
  NormaliseLast,     // a product of a softmax divides its results, and not its operand
};

step::Rewrite algorithm_step(StageId stage, Algorithm algorithm);

// The axes that Strassen's algorithm halves.
struct Halves {
  int row = 0, sum = 0, column = 0;
};
std::optional<Halves> strassen_halves(const Stage& stage, const WeightedProduct& product);

// The dimension of the input that holds group * channels + channel, and those two axes.
struct GroupedChannels {
  size_t dimension = 0;
  int group = 0, channel = 0;
};
std::optional<GroupedChannels> grouped_channels(const Stage& stage, const WeightedProduct& product);

// The dimension of the input along which the innermost row axis moves by 1, unless that is adjacent in memory already.
std::optional<size_t> planar_dimension(const State& state, const WeightedProduct& product);

// Whether WeightsInEachRun has taken a tensor from the constants.
bool is_remade(const State& state, TensorId tensor);

// The last stage of a softmax whose rows only this product reads, and sums along.
std::optional<StageId> softmax_of(const State& state, StageId product);

std::optional<Refusal> apply_strassen(State& state, StageId stage);
std::optional<Refusal> apply_pairs(State& state, StageId stage);
std::optional<Refusal> apply_across_groups(State& state, StageId stage);
std::optional<Refusal> apply_planar(State& state, StageId stage);
std::optional<Refusal> apply_weights_in_each_run(State& state, StageId stage);
std::optional<Refusal> apply_normalise_last(State& state, StageId stage);

}  // namespace tilesmith
