#include "embedding/modes.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace chordwalk::embedding {
namespace {

// Ascents start from this many scattered points as they come, and from this many that are
// unexpectedly high.
constexpr std::size_t kPlainAscents = 24;
constexpr std::size_t kScreenedAscents = 40;
constexpr std::size_t kMostSteps = 30;
constexpr std::size_t kMostModes = 16;
// A dip or an excess of the log-density counts from this size.
constexpr double kNoticeable = 2;

struct Point {
  Numbers position;
  double value;
};

double dot(const Numbers& first, const Numbers& second) {
  return std::inner_product(first.begin(), first.end(), second.begin(), 0.);
}

Numbers moved(Numbers position, std::span<const double> direction, double step) {
  for (std::size_t j = 0; j < position.size(); ++j) position[j] += step * direction[j];
  return position;
}

class Search {
 public:
  Search(const LogDensityAt& log_density, const Dense& axes)
      : log_density_(log_density), axes_(axes), columns_(axes.transposed()) {}

  [[nodiscard]] Point at(Numbers position) const {
    const double value = log_density_(position);
    return {std::move(position), value};
  }

  [[nodiscard]] Point between(const Point& from, const Point& to, double share) const {
    return at(moved(from.position, moved(to.position, from.position, -1), share));
  }

  /// Goes uphill by conjugate gradients (Polak and Ribiere 1969).
  [[nodiscard]] Point ascend(Point point) const {
    Numbers gradient = slopes(point);
    Numbers direction = gradient;
    for (std::size_t step = 0; step < kMostSteps && dot(gradient, gradient) > 1e-2; ++step) {
      const double before = point.value;
      point = along(point, axes_ * direction, 1 / std::sqrt(dot(direction, direction)));
      if (!(point.value > before + 1e-3)) break;
      const Numbers last = std::exchange(gradient, slopes(point));
      const double memory = dot(gradient, moved(gradient, last, -1)) / dot(last, last);
      direction = moved(gradient, direction, std::max(memory, 0.));
      if (dot(direction, gradient) <= 0) direction = gradient;
    }
    return point;
  }

  /// The hill-valley test (Ursem 1999): true unless the segment dips below both of its ends.
  [[nodiscard]] bool linked(const Point& first, const Point& second) const {
    const double floor = std::min(first.value, second.value) - kNoticeable;
    for (const double share : {0.5, 0.25, 0.75, 0.1, 0.9, 0.02, 0.98}) {
      if (between(first, second, share).value < floor) return false;
    }
    return true;
  }

  /// Of a few points on the way from a mode to `end`, the one that is furthest above the parabola
  /// that fits near the mode. Its `value` is that excess, which another mode would explain.
  [[nodiscard]] Point most_unexpected(const Point& mode, const Point& end, int points) const {
    constexpr double kNear = 0.05;
    const double rise = between(mode, end, kNear).value - mode.value;
    const double bend = between(mode, end, 2 * kNear).value - mode.value - 2 * rise;
    Point best{end.position, 0};
    for (int k = 1; k <= points && std::isfinite(bend); ++k) {
      const double share = static_cast<double>(k) / points;
      const double steps = share / kNear;
      Point point = between(mode, end, share);
      point.value -= mode.value + steps * rise + steps * (steps - 1) / 2 * bend;
      if (point.value > best.value) best = std::move(point);
    }
    return best;
  }

 private:
  /// The derivative along each axis, or 0 where it leads out of the region.
  [[nodiscard]] Numbers slopes(const Point& point) const {
    constexpr double kStep = 1e-4;
    Numbers found(point.position.size());
    for (std::size_t j = 0; j < found.size(); ++j) {
      const double ahead = log_density_(moved(point.position, {columns_[j], found.size()}, kStep));
      found[j] = std::isfinite(ahead) ? (ahead - point.value) / kStep : 0;
    }
    return found;
  }

  /// The first summit along a line, roughly. Steps grow slowly, so that no valley is jumped.
  [[nodiscard]] Point along(const Point& start, const Numbers& direction, double step) const {
    Point point = start;
    for (int tries = 0, failures = 0; tries < 60 && failures < 12; ++tries) {
      Point next = at(moved(point.position, direction, step));
      if (next.value > point.value) {
        point = std::move(next);
        step *= failures > 0 ? 1 : 1.5;
      } else {
        // Once past the summit, the steps close in on it from either side.
        step *= point.value > start.value ? -0.5 : 0.25;
        failures += point.value > start.value ? 3 : 1;
      }
    }
    return point;
  }

  const LogDensityAt& log_density_;
  const Dense& axes_;
  Dense columns_;
};

}  // namespace

Points find_modes(const LogDensityAt& log_density, const Points& starts, const Points& scattered,
                  const Dense& axes) {
  const Search search(log_density, axes);
  std::vector<Point> modes;
  modes.reserve(kMostModes);
  for (const Numbers& start : starts) modes.push_back(search.ascend(search.at(start)));
  const auto ascend_from = [&](const Numbers& position) {
    Point top = search.ascend(search.at(position));
    const auto known = std::find_if(modes.begin(), modes.end(),
                                    [&](const Point& mode) { return search.linked(mode, top); });
    if (known == modes.end() && modes.size() < kMostModes) modes.push_back(std::move(top));
  };
  for (std::size_t i = 0; i < std::min(kPlainAscents, scattered.size()); ++i) {
    ascend_from(scattered[i]);
  }

  std::vector<Point> unexpected;
  for (const Numbers& position : scattered) {
    Point point = search.most_unexpected(modes[0], {position, 0}, 4);
    if (point.value > kNoticeable) unexpected.push_back(std::move(point));
  }
  std::stable_sort(unexpected.begin(), unexpected.end(),
                   [](const Point& a, const Point& b) { return a.value > b.value; });
  std::size_t ascents = 0;
  for (std::size_t i = 0; i < unexpected.size() && ascents < kScreenedAscents; ++i) {
    const bool explained = std::any_of(modes.begin() + 1, modes.end(), [&](const Point& mode) {
      return search.most_unexpected(mode, unexpected[i], 1).value < kNoticeable;
    });
    if (explained) continue;
    ascend_from(unexpected[i].position);
    ++ascents;
  }

  Points positions;
  positions.reserve(modes.size());
  for (Point& mode : modes) positions.push_back(std::move(mode.position));
  return positions;
}

}  // namespace chordwalk::embedding
