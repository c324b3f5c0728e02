#pragma once

#include <cstdint>
#include <span>

#include "chordwalk/walks/polytope_walk.hpp"
#include "kernels/lanes.hpp"
#include "walks/lane_streams.hpp"
#include "walks/sweeps.hpp"

namespace chordwalk {

/// Runs sweeps for a whole lane group, with each chain in one lane of every vector.
///
/// It makes the checks of a PolytopeStepper with the same sums, but never leaves that layout. On a
/// sparse polytope, to go back and forth would cost more than the sweeps.
class LaneStepper : public Stepper {
 public:
  void advance(std::span<Chain> chains, const Draws& out, const Poll& poll) final;

 protected:
  LaneStepper(const PolytopeWalk& walk, const Sweeps::Plan& plan);

  /// Takes what the steps need from position() and activity().
  virtual void begin() = 0;
  virtual void step(std::span<const std::uint32_t> axes) = 0;

  // Each has a row of kLanes values for every coordinate, or every row of the polytope.
  [[nodiscard]] const detail::Rows<double>& position() const { return position_; }
  [[nodiscard]] const detail::Rows<double>& activity() const { return activity_; }
  /// For a kernel, whose steps use up `slack` and add up in the shifts.
  [[nodiscard]] kernels::Lanes lanes(double* slack) { return {slack, shift_[0], streams_.words()}; }

 private:
  void enter(std::span<const Chain> chains);
  void settle();
  [[nodiscard]] unsigned lanes_outside(const detail::Rows<double>& activity) const;

  const PolytopeWalk& walk_;
  Sweeps sweeps_;
  detail::Rows<double> position_;
  detail::Rows<double> activity_;
  detail::Rows<double> shift_;
  detail::Rows<double> trial_;
  detail::Rows<double> trial_activity_;
  LaneStreams streams_;
};

}  // namespace chordwalk
