#include "chordwalk/walks/hit_and_run.hpp"

#include <algorithm>
#include <limits>
#include <vector>

#include "walks/runner.hpp"

namespace chordwalk {
namespace {

/// Gathers a question from every chain, and puts them to the user's functions together.
class HitAndRunStepper final : public Stepper {
 public:
  explicit HitAndRunStepper(const HitAndRun::Course& course)
      : course_(course), variables_(course.hull.variables()) {
    make_room(1);
  }

  void advance(std::span<Chain> chains, const Draws& out, const Poll& poll) override {
    make_room(chains.size());
    for (std::size_t c = 0; c < chains.size(); ++c) {
      runners_[c].begin(chains[c],
                        out.values.subspan(c * out.chain_stride, out.count * variables_));
    }
    for (;;) {
      asking_.clear();
      for (Runner& runner : std::span(runners_).first(chains.size())) {
        if (runner.run(point(asking_.size()), pacer_, poll)) asking_.push_back(&runner);
      }
      if (asking_.empty()) return;
      for (const PointFunction& test : course_.region.tests()) drop_outsiders(test);
      std::fill_n(values_.begin(), asking_.size(), 0);
      if (course_.density.log_density) evaluate(*course_.density.log_density, "log-density");
      for (std::size_t i = 0; i < asking_.size(); ++i) asking_[i]->answer(values_[i]);
      poll();  // The user's functions may take any time.
    }
  }

 private:
  /// Allocates only when it meets more chains than before.
  void make_room(std::size_t chains) {
    if (chains <= runners_.size()) return;
    runners_.reserve(chains);
    while (runners_.size() < chains) runners_.emplace_back(course_);
    asking_.reserve(chains);
    points_.resize(chains * variables_);
    values_.resize(chains);
  }

  std::span<double> point(std::size_t index) {
    return std::span(points_).subspan(index * variables_, variables_);
  }

  void evaluate(const PointFunction& function, const char* role) {
    function.evaluate(std::span(points_).first(asking_.size() * variables_),
                      std::span(values_).first(asking_.size()), role);
  }

  /// Later tests and the density see only the points that pass.
  void drop_outsiders(const PointFunction& test) {
    evaluate(test, "membership test");
    std::size_t kept = 0;
    for (std::size_t i = 0; i < asking_.size(); ++i) {
      if (values_[i] == 0) {
        asking_[i]->answer(-std::numeric_limits<double>::infinity());
      } else {
        if (kept < i) std::ranges::copy(point(i), point(kept).begin());
        asking_[kept++] = asking_[i];
      }
    }
    asking_.resize(kept);
  }

  const HitAndRun::Course& course_;
  std::size_t variables_;
  std::vector<Runner> runners_;
  std::vector<Runner*> asking_;
  std::vector<double> points_;
  std::vector<double> values_;
  Pacer pacer_;
};

}  // namespace

HitAndRun::HitAndRun(const Region& region, Density density, const HitAndRunTuning& tuning)
    : PolytopeWalk(region.hull(), tuning.axes, tuning.thin),
      course_(std::make_shared<Course>(region, std::move(density), tuning, axes())) {}

Grouping HitAndRun::grouping() const {
  const auto& log_density = course_->density.log_density;
  const bool together = (log_density && log_density->vectorized()) ||
                        std::ranges::any_of(course_->region.tests(), &PointFunction::vectorized);
  return together ? Grouping::all : Grouping::any;
}

std::unique_ptr<Stepper> HitAndRun::stepper() const {
  return std::make_unique<HitAndRunStepper>(*course_);
}

}  // namespace chordwalk
