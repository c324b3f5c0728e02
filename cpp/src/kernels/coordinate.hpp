#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/dispatch.hpp"
#include "kernels/lanes.hpp"

namespace chordwalk::kernels {

/// The rate at which each axis uses up the slack of each facet, without the zeros. Axis j has its
/// positive rates in [starts[2j], starts[2j + 1]), and its negative ones up to starts[2j + 2].
struct AxisRates {
  const std::size_t* starts;
  const std::uint32_t* facets;
  const double* rates;
  const double* inverse_rates;
};

// One step along each axis in `order`. See CoordinateTuning for `jitter`.
CHORDWALK_KERNEL(step_axes, void(const AxisRates&, const Lanes&, const std::uint32_t* order,
                                 std::size_t steps, double jitter))

}  // namespace chordwalk::kernels
