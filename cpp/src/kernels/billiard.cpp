#include "kernels/billiard.hpp"

#include "kernels/across_lanes.hpp"
#include "kernels/slack.hpp"

namespace chordwalk::kernels::CHORDWALK_TARGET {
namespace {

using Floats = Vector<float>;
using Integers = Vector<std::int32_t>;
constexpr std::size_t kStep = kWidth<float>;

}  // namespace

void bounce(Flight* const* flights, std::size_t count, std::size_t facets) {
  for (std::size_t f = 0; f < count; ++f) {
    const Flight flight = *flights[f];
    // The table of cosines outgrows the cache, so fetch the next flight's row meanwhile.
    const float* const upcoming = flights[f + 1 < count ? f + 1 : f]->cosines;
    // Positive floats order as their bits do, and integer comparisons are quicker.
    Integers best{};
    Integers where{};
    Integers index = lane_numbers(AllLanes{});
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
    const Integers most = -spread_min(-best);
    const Integers first = spread_min(best == most ? where : index);
    flights[f]->facet = static_cast<std::size_t>(first[0]);
    flights[f]->urgency = __builtin_bit_cast(Floats, most)[0];
  }
}

}  // namespace chordwalk::kernels::CHORDWALK_TARGET
