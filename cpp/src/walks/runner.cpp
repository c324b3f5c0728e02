#include "walks/runner.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>
#include <utility>

#include "kernels/lines.hpp"

namespace chordwalk {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// States are updated move by move, and computed afresh after this many sweeps or lines.
constexpr std::size_t kSweepsToSettle = 256;
constexpr std::size_t kLinesAtOnce = 8;
// In standard deviations. A wider window costs more calls, and a narrower one more moves.
constexpr double kWindow = 7;
constexpr int kExactTries = 64;

}  // namespace

Runner::Runner(const HitAndRun::Course& course)
    : course_(course),
      here_{{1, course.length}, std::vector<double>(course.forms.size())},
      trial_(here_),
      settled_(here_),
      normals_(kLinesAtOnce, course.dimension),
      directions_(normals_),
      lines_(kLinesAtOnce, course.length),
      parabolas_(course.forms.size()),
      jump_scratch_(course.sites.scratch_size()) {}

void Runner::begin(Chain& chain, std::span<double> draws) {
  require(chain.position.size() == course_.dimension, "start has ", chain.position.size(),
          " coordinates, but the region has ", course_.dimension);
  chain_ = &chain;
  draws_ = draws;
  moves_ = unsettled_ = next_line_ = line_count_ = 0;
  locate(chain.position.data());
  course_.hull.require_inside(activity(trial_));
  require(inside(trial_), "start is outside the region: it is not in the ellipsoid");
  asking_ = Trial::start;
}

bool Runner::run(std::span<double> question, Pacer& pacer, const Poll& poll) {
  const std::size_t variables = course_.hull.variables();
  const std::size_t cost = course_.length * (course_.path == Path::axis ? 4 : course_.dimension);
  for (;;) {
    if (asking_ != Trial::none) {
      // The user's functions never see a point outside, even by a rounding error.
      const bool possible = inside(trial_);
      if (possible && course_.asks()) {
        course_.hull.read(activity(trial_), question);
        return true;
      }
      answer(possible ? 0 : -kInfinity);
      pacer.spend(course_.length, poll);
    } else if (draws_.empty()) {
      return false;
    } else if (moves_ < course_.moves_a_draw &&
               unsettled_ < kSweepsToSettle * course_.moves_a_sweep) {
      move();
      ++moves_;
      ++unsettled_;
      pacer.spend(cost + 64, poll);
    } else if (unsettled_ > 0) {
      settle();
    } else {
      course_.hull.read(activity(here_), draws_.first(variables));
      draws_ = draws_.subspan(variables);
      moves_ = 0;
    }
  }
}

void Runner::answer(double log_density) {
  trial_.log_density = log_density;
  const bool possible = log_density > -kInfinity;
  switch (std::exchange(asking_, Trial::none)) {
    case Trial::start:
      require(possible, "start is outside the region, or the density is zero there");
      [[fallthrough]];
    case Trial::settled:
      if (possible) std::swap(settled_, trial_);
      here_ = settled_;
      std::copy_n(here_.state[0], course_.dimension, chain_->position.begin());
      return;
    case Trial::exact:
      // The chance that every try fails belongs to the line, so to fall back keeps the law.
      if (possible) return std::swap(here_, trial_);
      return ++tries_ < kExactTries ? draw_exactly() : search();
    case Trial::box:
      return possible ? std::swap(here_, trial_) : try_box();
    case Trial::proposal:
      if (height(trial_) >= level_) std::swap(here_, trial_);
      return;
    case Trial::slice:
      if (search_.proposing()) candidate_log_density_ = log_density;
      search_.answer(height(trial_) >= level_, chain_->rng);
      return follow_search();
    case Trial::none:
      return;
  }
}

void Runner::move() {
  if (course_.path == Path::flight) return fly();
  if (course_.path == Path::box) return try_box();
  const std::size_t turn = moves_ % course_.moves_a_sweep;
  if (course_.path == Path::line) {
    aim_at_random(std::min(course_.moves_a_draw - moves_, kSweepsToSettle - unsettled_));
  } else if (turn < course_.dimension) {
    const bool random = course_.scan == Scan::random;
    width_ = kWindow;
    aim(course_.axis_lines[random ? chain_->rng.below(course_.dimension) : turn], here_);
  } else if (turn == course_.dimension) {
    aim_at_random(1);
  } else if (turn == course_.dimension + 1) {
    return leap();
  } else {
    return jump(turn == course_.dimension + 2);
  }
  move_on_line();
}

void Runner::move_on_line() {
  chord_ = chord();
  if (course_.density.log_density || !course_.landmarks.empty()) return search();
  tries_ = 0;
  draw_exactly();
}

void Runner::draw_exactly() {
  const Parabola density = course_.density.quadratic ? parabolas_.back() : Parabola{};
  step(here_, finite(density.draw(chord_, chain_->rng)), course_.asks() ? trial_ : here_);
  if (course_.asks()) asking_ = Trial::exact;
}

void Runner::search() {
  Rng& rng = chain_->rng;
  draw_level();
  const double behind = width_ * rng.uniform();
  const Chord window{-behind, width_ - behind};
  const bool scaled = course_.wide_share < 1;
  if (scaled && rng.uniform() > course_.wide_share) {
    search_.shrink(overlap(chord_, window), rng);
  } else if (chord_.upper - chord_.lower < (scaled ? 1e3 * width_ : kInfinity)) {
    search_.shrink(chord_, rng);
  } else {
    search_.expand(chord_, window, rng);
  }
  follow_search();
}

void Runner::follow_search() {
  if (!search_.done()) {
    step(here_, search_.step(), trial_);
    asking_ = Trial::slice;
  } else if (search_.step() != 0) {
    step(here_, finite(search_.step()), here_);
    here_.log_density = candidate_log_density_;
  }
}

void Runner::try_box() {
  std::generate_n(normals_[0], course_.dimension, [&] { return 2 * chain_->rng.uniform() - 1; });
  course_.axes.multiply(normals_, directions_, 1);
  for (std::size_t j = 0; j < course_.dimension; ++j) {
    normals_[0][j] = course_.box_center[j] + directions_[0][j];
  }
  locate(normals_[0]);
  asking_ = Trial::box;
}

// A difference of landmarks is as likely as its opposite, so Metropolis's rule applies.
void Runner::leap() {
  const std::size_t size = course_.dimension;
  const std::size_t count = course_.landmarks.size() / size;
  const double* const from = &course_.landmarks[chain_->rng.below(count) * size];
  const double* const to = &course_.landmarks[chain_->rng.below(count) * size];
  for (std::size_t j = 0; j < size; ++j) directions_[0][j] = to[j] - from[j];
  course_.to_line.multiply(directions_, lines_, 1);
  aim(lines_[0], here_);
  draw_level();
  step(here_, 1, trial_);
  asking_ = Trial::proposal;
}

void Runner::jump(bool fresh) {
  const double rise =
      course_.sites.propose(here_.state[0], normals_[0], fresh, chain_->rng, jump_scratch_);
  if (!std::isfinite(rise)) return;
  locate(normals_[0]);
  draw_level();
  level_ += rise;
  asking_ = Trial::proposal;
}

// Under a quadratic density the slice is one more ellipsoid, so the flight reflects off it too.
void Runner::fly() {
  Rng& rng = chain_->rng;
  const auto size = static_cast<double>(course_.dimension);
  std::generate_n(normals_[0], course_.dimension, [&] { return rng.normal(); });
  double left = 2 * rng.exponential() / (course_.density.log_density ? std::sqrt(size) : 1);
  draw_level();
  trial_ = here_;
  // A flight that takes more bounces is dropped, and so would be the same flight backwards.
  for (std::size_t bounces = 0; bounces < 100 + 20 * course_.dimension; ++bounces) {
    make_lines(1);
    aim(lines_[0], trial_);
    double reach = course_.hull.chord(activity(trial_), line_ + course_.activity_at).upper;
    std::size_t wall = parabolas_.size();
    for (std::size_t form = 0; form < parabolas_.size(); ++form) {
      const double least = form < course_.ellipsoids ? course_.forms[form].level : level_;
      const double end = parabolas_[form].above(std::max(trial_.forms[form] - least, 0.)).upper;
      if (end < reach) std::tie(reach, wall) = std::pair(end, form);
    }
    if (left <= reach) {
      step(trial_, left, trial_);
      asking_ = Trial::proposal;
      return;
    }
    const std::size_t row = wall == parabolas_.size() ? row_ahead() : 0;
    step(trial_, reach, trial_);
    left -= reach;
    reflect(wall, row);
  }
}

std::size_t Runner::row_ahead() const {
  const Polytope& hull = course_.hull;
  const double* const rate = line_ + course_.activity_at;
  std::pair nearest{kInfinity, std::size_t{0}};
  for (std::size_t row = 0; row < hull.rows(); ++row) {
    if (rate[row] == 0) continue;
    const double limit = (rate[row] > 0 ? hull.upper() : hull.lower())[row];
    nearest = std::min(nearest, {(limit - activity(trial_)[row]) / rate[row], row});
  }
  return nearest.second;
}

/// Mirrors the velocity in the surface of a form or, past the last form, in a row.
void Runner::reflect(std::size_t form, std::size_t row) {
  double* const velocity = normals_[0];
  double* const normal = normals_[1];
  const std::size_t padded = course_.activity_at;
  for (std::size_t axis = 0; axis < course_.dimension; ++axis) {
    const double* const line = course_.axis_lines[axis];
    normal[axis] =
        form == parabolas_.size()
            ? line[padded + row]
            : kernels::inner_product(line, trial_.state[0] + course_.forms[form].at, padded);
  }
  const double across = kernels::inner_product(velocity, normal, padded) /
                        kernels::inner_product(normal, normal, padded);
  kernels::add_scaled(velocity, velocity, normal, -2 * across, padded);
}

// Rounding errors must not build up, and a draw must follow from the position alone. If the fresh
// state is outside after all, the chain goes back to the last one.
void Runner::settle() {
  locate(here_.state[0]);
  unsettled_ = 0;
  asking_ = Trial::settled;
}

// The line through a vector of normals is uniform; its length does not matter.
void Runner::aim_at_random(std::size_t wanted) {
  if (next_line_ == line_count_) {
    next_line_ = 0;
    line_count_ = std::min(wanted, kLinesAtOnce);
    for (std::size_t i = 0; i < line_count_; ++i) {
      std::generate_n(normals_[i], course_.dimension, [&] { return chain_->rng.normal(); });
    }
    make_lines(line_count_);
  }
  width_ = kWindow / std::sqrt(static_cast<double>(course_.dimension));
  aim(lines_[next_line_++], here_);
}

void Runner::make_lines(std::size_t count) {
  course_.axes.multiply(normals_, directions_, count);
  course_.to_line.multiply(directions_, lines_, count);
}

void Runner::aim(const double* line, const Point& from) {
  line_ = line;
  for (std::size_t form = 0; form < parabolas_.size(); ++form) {
    const std::size_t at = course_.forms[form].at;
    parabolas_[form] = {
        kernels::inner_product(line, from.state[0] + at, course_.activity_at),
        std::max(0., -kernels::inner_product(line, line + at, course_.activity_at))};
  }
}

Chord Runner::chord() const {
  Chord chord = course_.hull.chord(activity(here_), line_ + course_.activity_at);
  for (std::size_t form = 0; form < course_.ellipsoids; ++form) {
    const double room = std::max(here_.forms[form] - course_.forms[form].level, 0.);
    chord = overlap(chord, parabolas_[form].above(room));
  }
  return {std::min(chord.lower, 0.), std::max(chord.upper, 0.)};
}

void Runner::step(const Point& from, double length, Point& to) const {
  kernels::add_scaled(to.state[0], from.state[0], line_, length, course_.length);
  for (std::size_t form = 0; form < parabolas_.size(); ++form) {
    to.forms[form] = from.forms[form] + parabolas_[form].rise(length);
  }
}

/// Computes the trial point from a position alone.
void Runner::locate(const double* position) {
  std::copy_n(position, course_.dimension, directions_[0]);
  course_.to_line.multiply(directions_, trial_.state, 1);
  for (std::size_t index = 0; index < course_.forms.size(); ++index) {
    const HitAndRun::Course::Form& form = course_.forms[index];
    double* const gradient = trial_.state[0] + form.at;
    double twice = 0;
    for (std::size_t j = 0; j < course_.dimension; ++j) {
      gradient[j] += form.gradient_at_origin[j];
      twice += (position[j] - form.center[j]) * (form.gradient_at_center[j] + gradient[j]);
    }
    trial_.forms[index] = twice / 2;
  }
}

void Runner::draw_level() { level_ = height(here_) - chain_->rng.exponential(); }

bool Runner::inside(const Point& point) const {
  for (std::size_t form = 0; form < course_.ellipsoids; ++form) {
    if (!(point.forms[form] >= course_.forms[form].level)) return false;
  }
  return course_.hull.admits(activity(point));
}

double Runner::height(const Point& point) const {
  return point.log_density + (course_.density.quadratic ? point.forms.back() : 0);
}

double Runner::finite(double length) const {
  if (std::isfinite(length)) return length;
  std::vector<double> rates(course_.hull.variables());
  std::vector<double> offsets(rates);
  course_.hull.read(line_ + course_.activity_at, rates);
  course_.hull.read(std::vector<double>(course_.hull.rows()).data(), offsets);
  for (std::size_t j = 0; j < rates.size(); ++j) rates[j] = std::abs(rates[j] - offsets[j]);
  throw Improper(static_cast<std::size_t>(std::ranges::max_element(rates) - rates.begin()));
}

}  // namespace chordwalk
