#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/dispatch.hpp"
#include "kernels/product.hpp"

namespace chordwalk::kernels {

/// The rate at which each axis uses up the slack of each facet, by panels of facets. Axis j has
/// the panels [starts[j], starts[j + 1]), and leaves out those in which all its rates are zero.
struct AxisPanels {
  static constexpr std::size_t kFacets = 16;
  const std::size_t* starts;
  const std::uint32_t* first_facets;
  const float* rates;
  const float* inverse_rates;
};

// One step along each axis in `order`, for `count` chains. A chain's `noise` has a value a step.
CHORDWALK_KERNEL(step_panels, void(const AxisPanels&, Batch<float> slack, Batch<double> shift,
                                   Batch<const float> noise, std::size_t count,
                                   const std::uint32_t* order, std::size_t steps))

}  // namespace chordwalk::kernels
