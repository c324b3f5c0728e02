#pragma once

#include "kernels/vector.hpp"

// Operations across the lanes of one vector. AllLanes are those of 32-bit values.
namespace chordwalk::kernels::CHORDWALK_TARGET {

/// The list 0, 1, ..., kCount - 1 as template arguments.
template <int... kLane>
struct LaneList {};
template <int kCount, int... kLane>
constexpr auto lane_list() {
  if constexpr (kCount == 0) {
    return LaneList<kLane...>{};
  } else {
    return lane_list<kCount - 1, kCount - 1, kLane...>();
  }
}
using AllLanes = decltype(lane_list<kWidth<float>>());

template <int... kLane>
[[gnu::always_inline]] inline Vector<std::int32_t> lane_numbers(LaneList<kLane...> /*lanes*/) {
  return Vector<std::int32_t>{kLane...};
}

/// The smallest value, in every lane.
template <int kDistance = kWidth<float> / 2, class V, int... kLane>
[[gnu::always_inline]] inline V spread_min(V values, LaneList<kLane...> lanes) {
  values = min(values, __builtin_shufflevector(values, values, (kLane ^ kDistance)...));
  if constexpr (kDistance > 1) return spread_min<kDistance / 2>(values, lanes);
  return values;
}

}  // namespace chordwalk::kernels::CHORDWALK_TARGET
