#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "chordwalk/walks/coordinate.hpp"
#include "walks/pacer.hpp"
#include "walks/polytope_stepper.hpp"

namespace chordwalk {

/// The facets' rates along the axes, laid out for one of the two kernels.
class Coordinate::Layout {
 public:
  virtual ~Layout() = default;
  [[nodiscard]] virtual std::unique_ptr<Stepper> stepper(const Coordinate& walk) const = 0;
};

// `rates` is PolytopeWalk::axis_rates().
std::shared_ptr<const Coordinate::Layout> lane_layout(std::vector<PolytopeWalk::Facet> facets,
                                                      const detail::Rows<double>& rates,
                                                      std::size_t dimension);
std::shared_ptr<const Coordinate::Layout> panel_layout(std::vector<PolytopeWalk::Facet> facets,
                                                       const detail::Rows<double>& rates,
                                                       std::size_t dimension);

/// Decides which axes to step along. A subclass makes the steps.
class CoordinateStepper : public PolytopeStepper {
 protected:
  /// `sweep_cost` is the number of operations in a sweep, roughly.
  CoordinateStepper(const Coordinate& walk, std::size_t sweep_cost);

  /// Takes the slacks from the activities.
  virtual void begin(std::span<Chain> chains) = 0;
  virtual void step(std::span<Chain> chains, std::span<const std::uint32_t> axes,
                    double jitter) = 0;
  /// Leaves the steps since begin() in `shift`.
  virtual void end(std::span<Chain> chains) = 0;

 private:
  void move(std::span<Chain> chains, const Poll& poll) final;
  void choose_order(Rng& rng);

  const Coordinate& walk_;
  std::size_t sweep_cost_;
  std::vector<std::uint32_t> order_;
  Pacer pacer_;
};

}  // namespace chordwalk
