#pragma once

#include <cstddef>
#include <cstdint>

#include "chordwalk/regions/rows.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/product.hpp"

namespace chordwalk::kernels {

/// Eight chains side by side: each array has eight values for every facet, axis or word.
struct Lanes {
  static constexpr std::size_t kCount = 8;
  double* slack;
  double* shift;
  std::uint64_t* rng;
};

// The arrays of these kernels are laid out like those of Lanes, but for the limits and `draws`.

// As multiply_double, and with the same sums.
CHORDWALK_KERNEL(multiply_lanes, void(const Panels<double>&, const double* in, double* out))
// Adds the position to the trial, and clears the shift.
CHORDWALK_KERNEL(start_over,
                 void(double* trial, const double* position, double* shift, std::size_t dimension))
// A bit for each lane that breaks a limit.
CHORDWALK_KERNEL(lanes_outside, unsigned(const double* activity, const double* lower,
                                         const double* upper, std::size_t rows))
CHORDWALK_KERNEL(measure_lanes, void(const Facet* facets, std::size_t count, const double* activity,
                                     double* slack))
// One draw of each of the first `chains` lanes.
CHORDWALK_KERNEL(read_lanes, void(const Readout* readout, std::size_t variables,
                                  const double* activity, Batch<double> draws, std::size_t chains))

}  // namespace chordwalk::kernels
