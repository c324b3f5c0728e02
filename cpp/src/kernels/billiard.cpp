#include "kernels/billiard.hpp"

#include "kernels/vector.hpp"

namespace chordwalk::kernels::CHORDWALK_TARGET {
namespace {

using Floats = Vector<float>;
using Integers = Vector<std::int32_t>;
constexpr std::size_t kStep = kWidth<float>;

// Rounding can leave a slack just below zero. At this floor, the facet is hit at once.
constexpr float kLeastSlack = 1e-20F;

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
constexpr auto kAllLanes = lane_list<kStep>();

template <int... kLane>
constexpr Integers lane_numbers(LaneList<kLane...> /*lanes*/) {
  return Integers{kLane...};
}

/// The largest value, in every lane.
template <int kDistance = kStep / 2, int... kLane>
[[gnu::always_inline]] inline Integers spread_max(Integers values, LaneList<kLane...> lanes) {
  values = max(values, __builtin_shufflevector(values, values, (kLane ^ kDistance)...));
  if constexpr (kDistance > 1) return spread_max<kDistance / 2>(values, lanes);
  return values;
}

}  // namespace

void bounce(Flight* const* flights, std::size_t count, std::size_t facets) {
  for (std::size_t f = 0; f < count; ++f) {
    const Flight flight = *flights[f];
    // The table of cosines outgrows the cache, so fetch the next flight's row meanwhile.
    const float* const upcoming = flights[f + 1 < count ? f + 1 : f]->cosines;
    // Positive floats order as their bits do, and integer comparisons are quicker.
    Integers best{};
    Integers where{};
    Integers index = lane_numbers(kAllLanes);
    for (std::size_t i = 0; i < facets; i += kStep) {
      __builtin_prefetch(upcoming + i);
      const Floats before = load(flight.rate + i);
      const Floats slack =
          max(load(flight.slack + i) - flight.time * before, broadcast(kLeastSlack));
      const Floats rate = before - flight.kick * load(flight.cosines + i);
      store(flight.slack + i, slack);
      store(flight.rate + i, rate);
      // A true division, with ties going to the first facet, ranks alike at every vector width.
      const auto urgency = __builtin_bit_cast(Integers, rate / slack);
      where = urgency > best ? index : where;
      best = max(urgency, best);
      index += static_cast<std::int32_t>(kStep);
    }
    const Integers most = spread_max(best, kAllLanes);
    const Integers first = spread_max(best == most ? -where : -index, kAllLanes);
    flights[f]->facet = static_cast<std::size_t>(-first[0]);
    flights[f]->urgency = __builtin_bit_cast(Floats, most)[0];
  }
}

}  // namespace chordwalk::kernels::CHORDWALK_TARGET
