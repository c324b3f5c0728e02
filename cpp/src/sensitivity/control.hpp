#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "chordwalk/detail/aligned.hpp"

namespace chordwalk::sensitivity {

/// The runs of a pick-freeze design, with the base row as the last axis of each array.
struct PickFreeze {
  /// (views, rows): at A, at B, at A with each set from B, and perhaps at B with each set from A.
  std::span<const double> outputs;
  /// (inputs, 2, rows): the top 8 bits of each coordinate of A and B in the unit cube.
  std::span<const std::uint8_t> cells;
  /// The inputs of each set. Every input is in one at least.
  std::vector<std::vector<std::size_t>> sets;
  std::size_t inputs;
  std::size_t rows;
};

/// A rough copy of the model: a step function of each input, with mean 0 and variance 1, and a
/// weighted sum of these and of their products in pairs. Its Sobol indices are known exactly.
class Control {
 public:
  /// Fits rows [begin, end) by alternating least squares, since an input may act only through its
  /// products. The runs must outlive the control.
  Control(const PickFreeze& runs, std::size_t begin, std::size_t end);

  /// Writes rows [begin, end) of what the design would give for the copy, shaped as its outputs.
  /// For each view that mixes the points, `rests` gets the copy at the point that lends the set,
  /// without the terms that hold only inputs of the set.
  void imitate(std::size_t begin, std::size_t end, std::span<double> outputs,
               std::span<double> rests);

  /// The weights of one input's steps, and of a pair's product.
  [[nodiscard]] double size(std::size_t input) const { return sizes_[input]; }
  [[nodiscard]] double link(std::size_t one, std::size_t other) const {
    return links_[one * padded_ + other];
  }

 private:
  using Values = std::vector<double, detail::AlignedAllocator<double>>;

  std::size_t look_up(std::size_t first, std::size_t end, std::size_t side);
  std::size_t compare(std::size_t first);
  void fit_steps();
  void fit_sizes();
  void fit_links();
  void add_pairs(double* sums, std::size_t count, double sign, std::size_t set,
                 const Values& factors) const;

  const PickFreeze& runs_;
  std::size_t begin_, end_;
  std::size_t padded_;
  bool linked_ = false;
  std::vector<std::size_t> owners_;  // The smallest set that holds each input.
  Values steps_, sizes_, links_;
  // For a block of rows, an input's step at the base point, its change at the other point, and
  // the copy's slope in it; and for each set, the change in the output that the copy misses.
  Values values_, moves_, slopes_, missed_;
};

}  // namespace chordwalk::sensitivity
