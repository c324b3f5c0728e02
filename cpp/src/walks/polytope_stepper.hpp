#pragma once

#include "chordwalk/walks/polytope_walk.hpp"

namespace chordwalk {

/// Runs a PolytopeWalk. A subclass proposes shifts along the axes, and this class checks them.
///
/// Activities are always computed afresh from positions, in double precision. So rounding errors
/// do not build up, and no chain ever stands outside.
class PolytopeStepper : public Stepper {
 public:
  void advance(std::span<Chain> chains, const Draws& out, const Poll& poll) final;

 protected:
  explicit PolytopeStepper(const PolytopeWalk& walk);

  /// Makes the moves of one stored draw, each ending in settle().
  virtual void move(std::span<Chain> chains, const Poll& poll) = 0;
  /// Moves each chain by axes * shift, unless it would then be outside.
  void settle(std::span<Chain> chains);

  [[nodiscard]] const double* activity(std::size_t chain) const { return activity_[chain]; }

  detail::Rows<double> shift;

 private:
  const PolytopeWalk& walk_;
  detail::Rows<double> activity_;
  detail::Rows<double> trial_;
  detail::Rows<double> trial_activity_;
};

}  // namespace chordwalk
