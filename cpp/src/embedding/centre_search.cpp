#include "embedding/centre_search.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

namespace chordwalk::embedding {
namespace {

constexpr int kMostNewtonSteps = 300;

/// The infeasible primal-dual Newton method for the analytic centre. Limits that the
/// first point misses are relaxed, and each step takes back as much of that as it can.
///
/// If the polytope is empty or flat, the slacks of the limits at fault vanish and their multipliers
/// grow without end, into a certificate of Farkas. If it is unbounded, some slack grows instead.
class CentreSearch {
 public:
  CentreSearch(Reduced& reduced, SiteProduct& gaussian, bool density)
      : first_(reduced), reduced_(reduced), gaussian_(gaussian), density_(density) {
    const std::vector<bool> moving = reduced.moving();
    for (std::size_t q = 0; q < moving.size(); ++q) {
      if (!moving[q]) continue;
      const auto& limits = reduced.limits(q);
      if (std::isfinite(limits.lower)) sides_.push_back({q, -1, limits.lower});
      if (std::isfinite(limits.upper)) sides_.push_back({q, 1, limits.upper});
    }
    // The relaxed slacks start as wide as the worst violation, or else as a typical slack.
    Numbers distances;
    double worst = 0;
    for (const Side& side : sides_) {
      const double distance = true_slack(side) / reduced.units[side.quantity];
      if (std::abs(true_slack(side)) <= error(side)) continue;
      distances.push_back(std::abs(distance));
      worst = std::max(worst, -distance);
    }
    std::sort(distances.begin(), distances.end());
    const double width = std::max(worst, distances.empty() ? 1 : distances[distances.size() / 4]);
    endless_ = 1e30 * std::max(1., distances.empty() ? 1 : distances.back());
    for (Side& side : sides_) {
      side.slack = std::max(true_slack(side), width * reduced.units[side.quantity]);
      side.relaxation = side.slack - true_slack(side);
      side.multiplier = 1 / side.slack;
    }
  }

  Sites run() {
    double relaxed = 1;  // The share of the first relaxation that is left.
    for (int steps = 0; steps < kMostNewtonSteps; ++steps) {
      Sites sites{Numbers(reduced_.origin.size()), Numbers(reduced_.origin.size())};
      bool centred = relaxed == 0;
      for (const Side& side : sides_) {
        const double weight = side.multiplier / side.slack;
        sites.weights[side.quantity] += weight;
        sites.shifts[side.quantity] -= side.sign * (1 / side.slack + weight * side.relaxation);
        centred &= std::abs(side.multiplier * side.slack - 1) < 0.3;
      }
      gaussian_.factorise(sites.weights);
      const auto [step, decrement] = gaussian_.mean(sites.shifts);
      if (centred && decrement < 0.25) return sites;
      const bool was_inside = relaxed == 0;
      relaxed *= 1 - take(step);
      // Along a slanting tube, the rounding errors soon outgrow the slacks of its walls.
      bool running_away = false;
      for (Side& side : sides_) {
        if (!was_inside) side.first_slack = side.slack;
        running_away |= side.slack > 1e6 * side.first_slack;
      }
      for (const Side& side : sides_) {
        const bool vanished = !(side.slack > error(side)) || (relaxed > 0 && relaxed < 1e-60);
        if (vanished && running_away) fail_unbounded(reduced_, step, density_);
        if (vanished) fail_without_interior();
      }
      for (std::size_t j = 0; j < reduced_.variables(); ++j) {
        if (std::abs(step[j]) > endless_ * reduced_.units[j])
          fail_unbounded(reduced_, step, density_);
      }
    }
    fail("The search for the region's centre did not settle.", kUsePython);
  }

 private:
  /// One finite limit. The sign is positive for an upper one.
  struct Side {
    std::size_t quantity;
    double sign;
    double limit;
    double slack = 0;  // With the relaxation.
    double relaxation = 0;
    double multiplier = 0;
    double first_slack = 0;  // At the first point that was inside.
  };

  [[nodiscard]] double true_slack(const Side& side) const {
    return side.sign * (side.limit - reduced_.origin[side.quantity]);
  }
  [[nodiscard]] double error(const Side& side) const {
    return kResolution * reduced_.magnitudes[side.quantity];
  }

  /// Takes as much of a Newton step as keeps slacks and multipliers positive, and returns its
  /// share.
  double take(const Numbers& step) {
    const auto slack_change = [&](const Side& side) {
      return -side.relaxation - side.sign * step[side.quantity];
    };
    const auto multiplier_change = [&](const Side& side) {
      return (1 - side.multiplier * (side.slack + slack_change(side))) / side.slack;
    };
    double primal = 1;
    double dual = 1;
    for (const Side& side : sides_) {
      if (slack_change(side) < 0) primal = std::min(primal, -0.9 * side.slack / slack_change(side));
      if (multiplier_change(side) < 0) {
        dual = std::min(dual, -0.9 * side.multiplier / multiplier_change(side));
      }
    }
    move(step, primal);
    for (Side& side : sides_) {
      side.multiplier += dual * multiplier_change(side);
      side.relaxation *= 1 - primal;
      side.slack = true_slack(side) + side.relaxation;
    }
    return primal;
  }

  /// The dependent quantities are computed afresh from the first tableau, so that the rounding
  /// errors of a long way round do not open a flat polytope, or close a thin one.
  void move(const Numbers& step, double length) {
    const auto& [body, dependent, basis] = first_.tableau;
    Numbers away(basis.size());
    for (std::size_t j = 0; j < basis.size(); ++j) {
      const std::int64_t q = basis[j];
      reduced_.origin[q] += length * step[q];
      reduced_.magnitudes[q] = std::abs(reduced_.origin[q]);
      away[j] = reduced_.origin[q] - first_.origin[q];
    }
    for (std::size_t i = 0; i < dependent.size(); ++i) {
      double value = first_.origin[dependent[i]];
      double terms = first_.magnitudes[dependent[i]];
      body.for_each_in(i, [&](std::size_t j, double entry) {
        value += entry * away[j];
        terms += std::abs(entry * away[j]);
      });
      reduced_.origin[dependent[i]] = value;
      reduced_.magnitudes[dependent[i]] = terms;
    }
  }

  [[noreturn]] void fail_without_interior() const {
    constexpr std::size_t kMostNamed = 6;
    const auto force = [&](const Side& side) {
      return side.multiplier * reduced_.units[side.quantity];
    };
    double strongest = 0;
    for (const Side& side : sides_) strongest = std::max(strongest, force(side));
    std::string names;
    std::size_t count = 0;
    double room = 0;
    for (const Side& side : sides_) {
      if (force(side) < 1e-5 * strongest) continue;
      room += side.multiplier * (true_slack(side) + 100 * error(side));
      if (++count > kMostNamed) continue;
      names += count > 1 ? ", the " : "the ";
      names += (side.sign > 0 ? "upper limit of " : "lower limit of ") +
               reduced_.describe(side.quantity);
    }
    if (count > kMostNamed) names += " and " + std::to_string(count - kMostNamed) + " more";
    // In a flat polytope the relaxations vanish with the slacks, and in an empty one they cannot.
    bool stalled = false;
    for (const Side& side : sides_) stalled |= side.relaxation > 1e3 * side.slack;
    require(!(stalled && room < 0), "The region is empty: no point meets all of ", names, ".");
    fail(
        "The region has a hidden equality, or is too thin for the C++ library: there is no room "
        "between ",
        names, ".", kUsePython);
  }

  const Reduced first_;
  Reduced& reduced_;
  SiteProduct& gaussian_;
  bool density_;
  std::vector<Side> sides_;
  double endless_;  // A step of this many units shows that the region is unbounded.
};

}  // namespace

Sites move_to_centre(Reduced& reduced, SiteProduct& gaussian, bool density) {
  return CentreSearch(reduced, gaussian, density).run();
}

}  // namespace chordwalk::embedding
