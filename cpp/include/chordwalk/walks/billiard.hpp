#pragma once

#include <cstddef>
#include <memory>

#include "chordwalk/walks/polytope_walk.hpp"

namespace chordwalk {

struct BilliardTuning {
  /// Flights for each stored draw.
  std::size_t thin = 1;
  /// The mean duration of a flight, whose velocity is standard normal along each axis. With axes
  /// one standard deviation long, 2 to 4 gives nearly independent draws.
  double duration = 1;
};

/// Flies in straight lines and reflects off the facets (Gryazina and Polyak 2014).
///
/// Flights are traced in single precision, and their ends are checked in double. Choose axes and
/// a duration with which no one facet is hit more than some tens of times in a flight.
class Billiard final : public PolytopeWalk {
 public:
  explicit Billiard(std::shared_ptr<const Polytope> polytope, const BilliardTuning& tuning = {},
                    const Rounding& rounding = {});

  [[nodiscard]] std::unique_ptr<Stepper> stepper() const override;

  struct Tables;

 private:
  std::shared_ptr<const Tables> tables_;
};

}  // namespace chordwalk
