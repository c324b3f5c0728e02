#pragma once

namespace chordwalk::kernels {

/// Rounding can leave a single-precision slack just below zero. At this floor, the facet is hit at
/// once, and ratios keep their sign.
inline constexpr float kLeastSlack = 1e-20F;

}  // namespace chordwalk::kernels
