#include <algorithm>
#include <utility>

#include "kernels/panel_steps.hpp"
#include "walks/coordinate_layout.hpp"
#include "walks/polytope_stepper.hpp"
#include "walks/unit_facets.hpp"

namespace chordwalk {
namespace {

constexpr std::size_t kPanel = kernels::AxisPanels::kFacets;

/// The arrays of kernels::AxisPanels.
struct PanelLayout final : Coordinate::Layout {
  [[nodiscard]] std::unique_ptr<Stepper> stepper(const Coordinate& walk) const override;

  UnitFacets facets;
  std::vector<std::size_t> starts{0};
  std::vector<std::uint32_t> first_facets;
  std::vector<float, detail::AlignedAllocator<float>> rates;
  std::vector<float, detail::AlignedAllocator<float>> inverse_rates;
};

class PanelStepper final : public PolytopeStepper {
 public:
  PanelStepper(const Coordinate& walk, const PanelLayout& layout)
      : PolytopeStepper(walk),
        layout_(layout),
        jitter_(walk.tuning().jitter),
        sweeps_(sweeps_of(walk, layout.rates.size())),
        slack_(kLanes, layout.facets.size()),
        noise_(kLanes, walk.state_size()) {}

 private:
  void move(std::span<Chain> chains, const Poll& poll) override {
    Rng shared = chains.front().shared;
    sweeps_.run(
        shared, poll, [&] { begin(chains); }, [&](auto axes) { step(chains, axes); },
        [&] { settle(chains); });
    for (Chain& chain : chains) chain.shared = shared;
  }

  void begin(std::span<Chain> chains) {
    for (std::size_t c = 0; c < chains.size(); ++c) {
      std::fill_n(slack_[c], slack_.stride(), 1);  // Padding has no rate, and must not give NaN.
      layout_.facets.measure(activity(c), 1, slack_[c]);
      std::fill_n(shift[c], shift.stride(), 0);
    }
  }

  void step(std::span<Chain> chains, std::span<const std::uint32_t> axes) {
    for (std::size_t c = 0; c < chains.size(); ++c) {
      Rng rng = chains[c].rng;
      std::generate_n(noise_[c], axes.size(), [&] { return jitter_ * (2 * rng.uniform() - 1); });
      chains[c].rng = rng;
    }
    const kernels::AxisPanels panels{layout_.starts.data(), layout_.first_facets.data(),
                                     layout_.rates.data(), layout_.inverse_rates.data()};
    kernels::step_panels(panels, kernels::Batch<float>{slack_[0], slack_.stride()},
                         kernels::Batch<double>{shift[0], shift.stride()},
                         kernels::Batch<const float>{noise_[0], noise_.stride()}, chains.size(),
                         axes.data(), axes.size());
  }

  const PanelLayout& layout_;
  double jitter_;
  Sweeps sweeps_;
  detail::Rows<float> slack_;
  detail::Rows<float> noise_;
};

std::unique_ptr<Stepper> PanelLayout::stepper(const Coordinate& walk) const {
  return std::make_unique<PanelStepper>(walk, *this);
}

}  // namespace

std::shared_ptr<const Coordinate::Layout> panel_layout(std::vector<Facet> facets,
                                                       const detail::Rows<double>& rates,
                                                       std::size_t dimension) {
  // Facets that many axes meet go together, so that most other panels can be left out.
  std::vector<std::size_t> axes_met(rates.stride());
  for (std::size_t axis = 0; axis < dimension; ++axis) {
    for (std::size_t row = 0; row < axes_met.size(); ++row) axes_met[row] += rates[axis][row] != 0;
  }
  std::ranges::stable_sort(facets, std::greater{},
                           [&](const Facet& facet) { return axes_met[facet.row]; });

  auto layout = std::make_shared<PanelLayout>();
  layout->facets = {facets, rates, dimension};
  const UnitFacets& units = layout->facets;
  for (std::size_t axis = 0; axis < dimension; ++axis) {
    for (std::size_t first = 0; first < units.size(); first += kPanel) {
      float panel[kPanel]{};
      for (std::size_t f = first; f < std::min(units.size(), first + kPanel); ++f) {
        panel[f - first] = units.normals()[f][axis];
      }
      if (std::ranges::all_of(panel, [](float rate) { return rate == 0; })) continue;
      layout->first_facets.push_back(static_cast<std::uint32_t>(first));
      for (const float rate : panel) {
        layout->rates.push_back(rate);
        layout->inverse_rates.push_back(1 / rate);
      }
    }
    layout->starts.push_back(layout->first_facets.size());
  }
  return layout;
}

}  // namespace chordwalk
