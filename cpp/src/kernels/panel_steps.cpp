#include "kernels/panel_steps.hpp"

#include "kernels/across_lanes.hpp"
#include "kernels/mirrored_step.hpp"
#include "kernels/slack.hpp"

namespace chordwalk::kernels::CHORDWALK_TARGET {
namespace {

using Floats = Vector<float>;
using Signed = Vector<std::int32_t>;
using Unsigned = Vector<std::uint32_t>;
constexpr std::size_t kFacets = AxisPanels::kFacets;

struct Step {
  AxisPanels axes;
  Batch<float> slack;
  Batch<double> shift;
  Batch<const float> noise;
  std::size_t axis;
  /// The next axis's panels, to be fetched meanwhile.
  std::size_t upcoming;
};

/// Moves chains [first, last), kCount at a time and then in ever smaller blocks.
template <std::size_t kCount>
[[gnu::always_inline]] inline void step_chains(const Step& job, std::size_t first,
                                               std::size_t last) {
  const AxisPanels& axes = job.axes;
  const std::size_t begin = axes.starts[job.axis];
  const std::size_t end = axes.starts[job.axis + 1];
  for (; first + kCount <= last; first += kCount) {
    float* const slack = job.slack.data + first * job.slack.stride;
    // Read as unsigned integers, the smallest of some floats is the smallest positive one. Read
    // as signed integers, it is the negative one nearest to zero. So no sign need be tested.
    Unsigned ahead[kCount];
    Signed behind[kCount];
    for (std::size_t c = 0; c < kCount; ++c) {
      ahead[c] = ~Unsigned{};
      behind[c] = Signed{};
    }
    for (std::size_t k = begin; k < end; ++k) {
      __builtin_prefetch(axes.rates + k * kFacets);
      for (std::size_t part = 0; part < kFacets; part += kWidth<float>) {
        const Floats inverse = load(axes.inverse_rates + k * kFacets + part);
        const float* const facets = slack + axes.first_facets[k] + part;
#pragma GCC unroll 8
        for (std::size_t c = 0; c < kCount; ++c) {
          const Floats reach = load(facets + c * job.slack.stride) * inverse;
          ahead[c] = min(ahead[c], __builtin_bit_cast(Unsigned, reach));
          behind[c] = min(behind[c], __builtin_bit_cast(Signed, reach));
        }
      }
    }

    Floats steps[kCount];
#pragma GCC unroll 8
    for (std::size_t c = 0; c < kCount; ++c) {
      steps[c] = mirrored_step(__builtin_bit_cast(Floats, spread_min(behind[c], AllLanes{})),
                               __builtin_bit_cast(Floats, spread_min(ahead[c], AllLanes{})),
                               broadcast(job.noise.data[(first + c) * job.noise.stride]));
      job.shift.data[(first + c) * job.shift.stride + job.axis] += steps[c][0];
    }

    for (std::size_t k = begin; k < end; ++k) {
      __builtin_prefetch(axes.inverse_rates + (job.upcoming + k - begin) * kFacets);
      for (std::size_t part = 0; part < kFacets; part += kWidth<float>) {
        const Floats rate = load(axes.rates + k * kFacets + part);
        float* const facets = slack + axes.first_facets[k] + part;
#pragma GCC unroll 8
        for (std::size_t c = 0; c < kCount; ++c) {
          float* const facet = facets + c * job.slack.stride;
          store(facet, max(load(facet) - steps[c] * rate, broadcast(kLeastSlack)));
        }
      }
    }
  }
  if constexpr (kCount > 1) step_chains<kCount / 2>(job, first, last);
}

}  // namespace

void step_panels(const AxisPanels& axes, Batch<float> slack, Batch<double> shift,
                 Batch<const float> noise, std::size_t count, const std::uint32_t* order,
                 std::size_t steps) {
  Step job{axes, slack, shift, noise, 0, 0};
  for (std::size_t i = 0; i < steps; ++i, ++job.noise.data) {
    job.axis = order[i];
    job.upcoming = axes.starts[order[i + 1 < steps ? i + 1 : i]];
    step_chains<4>(job, 0, count);
  }
}

}  // namespace chordwalk::kernels::CHORDWALK_TARGET
