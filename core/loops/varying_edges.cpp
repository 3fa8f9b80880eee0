// Where the edge lies is not known, so a tile that crosses it runs in pieces, and each piece takes one of a short
// ladder of smaller tiles. For n rows in tiles of 6:
//
//   for i.0 in 0..n/6:                   for i0 while 6 i0 < n:
//     unrolled for i.1 in 0..6:    ->      if 6 i0 + 6 <= n:  6 rows
//                                          else for p in 0..2 while 6 i0 + 3 p < n:
//                                            3 rows, or else 2, or else 1: the most that fit
//
// Along a vector, a piece is one vector with a mask.
#include "loops/varying_edges.h"

#include <algorithm>

namespace tilesmith {
namespace {

constexpr int64_t kLongestLadder = 4;

class VaryingEdge {
 public:
  VaryingEdge(const NestWalk& walk, const Cursor& at, int axis, int64_t size, const Continuation& next)
      : walk_(walk),
        builder_(walk.builder),
        at_(at),
        axis_(axis),
        size_(size),
        next_(next),
        start_(at.axes[axis]),
        end_(builder_.size(walk.stage.axes[axis].varying)) {}

  void run(const std::vector<Guard>& guards) const {
    const std::vector<Guard> inside{ir::not_negative(start_), ir::negative(start_ + (size_ - 1) - end_)};
    const auto whole = [&] { emit(0, 0, size_); };
    const auto at_edge = [&] { builder_.branch(inside, whole, [&] { in_pieces(); }); };
    if (guards.empty()) return at_edge();
    std::vector<Guard> unguarded = inside;
    for (const Guard& guard : guards) {
      for (const int64_t position : {int64_t{0}, size_ - 1}) {
        const Affine value = guard.value.substitute(std::array{start_ + position});
        std::ranges::move(builder_.conditions({value, guard.extent, guard.varying}), std::back_inserter(unguarded));
      }
    }
    builder_.branch(std::move(unguarded), whole, at_edge);
  }

 private:
  // The steps of the axis's vector or Dot loop, or 1.
  int64_t steps_of(LoopKind kind) const {
    const auto is_it = [&](const Loop& loop) { return loop.ref.axis == axis_ && loop.kind == kind; };
    const auto found = std::ranges::find_if(walk_.nest.loops, is_it);
    return found != walk_.nest.loops.end() ? found->count : 1;
  }

  // `count` positions from `offset` into the tile, which is `shift` iterations of its unrolled loop.
  void emit(const Affine& offset, const Affine& shift, int64_t count, std::vector<Guard> mask = {}) const {
    Cursor placed = at_;
    placed.axes[axis_] += offset;
    placed.shifts[axis_] = shift;
    placed.valid[axis_] = {0, count - 1};
    if (!mask.empty()) placed.lanes.mask = std::move(mask);
    next_(placed);
  }

  // Each piece of `length` positions that has one on the axis.
  void for_each_piece(int64_t length, const std::function<void(const Affine&)>& body) const {
    const std::vector<Guard> reaches{ir::not_negative(start_ + (length - 1)), ir::negative(start_ - end_)};
    if (length >= size_) return builder_.branch(reaches, [&] { body(0); });
    std::vector<ir::For::Clamp> clamps;
    for (const Guard& guard : reaches) clamps.push_back({guard.value, length, guard.extent});
    builder_.loop(walk_.stage.axes[axis_].name + ".piece", ceil_div(size_, length), std::move(clamps), body);
  }

  void in_pieces() const {
    if (size_ == 1) return;
    if (const int64_t lanes = steps_of(LoopKind::Vector); lanes > 1) return in_masked_vectors(lanes);
    const int64_t steps = steps_of(LoopKind::Dot);
    const int64_t length = steps > 1 ? steps : ceil_div(size_, ceil_div(size_ - 1, kLongestLadder));
    const auto from_start = [&] {
      for_each_piece(length, [&](const Affine& piece) {
        down_ladder(piece * length, piece * (length / steps), std::min(length, size_ - 1));
      });
    };
    // A region's first tile may start before the axis. A sum's never does.
    const auto from_before = [&] { for_each_piece(1, [&](const Affine& piece) { emit(piece, piece, 1); }); };
    builder_.branch({ir::not_negative(start_)}, from_start, from_before);
  }

  void down_ladder(const Affine& offset, const Affine& shift, int64_t count) const {
    if (count == 1) return emit(offset, shift, 1);
    const Affine last = offset + (count - 1);
    builder_.branch(
        {ir::negative(start_ + last - end_), {last, size_}}, [&] { emit(offset, shift, count); },
        [&] { down_ladder(offset, shift, count - 1); });
  }

  void in_masked_vectors(int64_t lanes) const {
    std::vector<Guard> mask{ir::negative(end_ * -1)};
    if (builder_.decide(ir::not_negative(start_)) != true) mask.push_back(ir::not_negative(0));
    if (size_ % lanes != 0) mask.push_back({start_ * -1, size_});
    for_each_piece(lanes, [&](const Affine& piece) { emit(piece * lanes, piece, lanes, mask); });
  }

  const NestWalk& walk_;
  PhaseBuilder& builder_;
  const Cursor& at_;
  int axis_;
  int64_t size_;
  const Continuation& next_;
  Affine start_, end_;
};

}  // namespace

void for_each_varying_version(const NestWalk& walk, const Cursor& at, int axis, int64_t size,
                              const std::vector<Guard>& guards, const Continuation& next) {
  VaryingEdge(walk, at, axis, size, next).run(guards);
}

}  // namespace tilesmith
