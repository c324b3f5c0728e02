#include "embedding/adaptation.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "access.hpp"
#include "chordwalk/detail/elementary.hpp"
#include "chordwalk/error.hpp"
#include "chordwalk/walks/hit_and_run.hpp"
#include "embedding/modes.hpp"
#include "warmup/adaptation.hpp"
#include "warmup/target_costs.hpp"

namespace chordwalk::embedding {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::size_t kRounds = 12;
constexpr std::size_t kMostRounds = 80;
// Past this ratio of length to width, double precision cannot follow a slanting ridge.
constexpr double kThinnest = 1e11;
// The search for other modes runs this many chains, for this many sweeps.
constexpr std::size_t kSearchChains = 32;
constexpr std::size_t kSearchSweeps = 32;
// With no bounds, its points are uniform within so many standard deviations of the first mode.
constexpr double kReach = 15;
constexpr std::array kReaches{kReach, 4., kReach, 60., kReach, 240.};
constexpr std::size_t kMostSweeps = 341;
// Once the axes fit, this share of the steps search the whole slice.
constexpr double kWideShare = 0.1;
constexpr double kNeverWide = 1e-300;
constexpr const char* kUseSample =
    " Python's chordwalk.sample treats funnels, poles, heavy tails and many modes, and the C++ "
    "library does not.";

enum Stage : std::uint64_t { kFirstFit = 16, kSearch, kSecondFit, kChoice, kCheck, kComponent };

double largest(const Numbers& values) { return *std::max_element(values.begin(), values.end()); }
double smallest(const Numbers& values) { return *std::min_element(values.begin(), values.end()); }

Numbers inverses(Numbers values) {
  for (double& value : values) value = 1 / value;
  return values;
}

double value_at(const Quadratic& form, const Numbers& position) {
  double sum = 0;
  for (std::size_t i = 0; i < position.size(); ++i) {
    double slope = form.gradient()[i];
    for (std::size_t j = 0; j < position.size(); ++j) {
      slope -= form.precision(i, j) * (position[j] - form.center()[j]) / 2;
    }
    sum += slope * (position[i] - form.center()[i]);
  }
  return sum;
}

/// The square root of a covariance that is nearest to the coordinate axes, along which both facets
/// and skewed marginals tend to lie.
struct SymmetricRoot {
  explicit SymmetricRoot(Dense root) : units(root.row_norms()) {
    root.scale_rows(inverses(units));
    Spectrum spectrum(root);
    elongation = largest(spectrum.values) / smallest(spectrum.values);
    const double floor = 1e-14 * largest(spectrum.values);
    for (double& length : spectrum.values) length = std::max(length, floor);
    axes = spectrum.with(spectrum.values);
    axes.scale_rows(units);
    whitening = spectrum.with(inverses(spectrum.values));
    whitening.scale_rows(inverses(units));
  }

  /// The positions in units of the axes, from the first, and row after row.
  [[nodiscard]] Numbers whitened(const Points& positions) const {
    Dense away(positions.size(), units.size());
    for (std::size_t i = 0; i < away.rows(); ++i) {
      for (std::size_t j = 0; j < units.size(); ++j) away[i][j] = positions[i][j] - positions[0][j];
    }
    return (away * whitening).flat();
  }

  [[nodiscard]] Points far_apart(const Points& positions, std::size_t count) const {
    Points chosen;
    for (const std::size_t i : warmup::farthest_first(whitened(positions), units.size(), count)) {
      chosen.push_back(positions[i]);
    }
    return chosen;
  }

  [[nodiscard]] bool is_usable() const { return elongation < kThinnest && largest(units) < 1e80; }

  Numbers units;
  double elongation;
  Dense axes;
  Dense whitening;  // The transpose of the inverse of the axes.
};

/// One mode's part in a mixture proposal.
struct Component {
  double log_mass;
  Numbers mean;
  Dense cholesky;
  Numbers typical;
};

class Adaptation {
 public:
  Adaptation(const Region& region, const Density& density, const Guess& guess)
      : region_(region), density_(density), guess_(guess), shape_(guess.axes) {
    density_.gradient.reset();
  }

  Adapted run(const Points& starts) {
    for (const Numbers& start : starts) known_.push_back(pulled_inside(start));
    if (starts.empty()) known_ = {first_inside()};
    Points ends = fit(known_, kFirstFit);
    if (has_callbacks()) {
      known_ = search(ends);
      ends = fit(shape_.far_apart(known_, kLanes), kSecondFit);
      // Chains start in every mode that was found, so that they disagree if they are trapped.
      ends.insert(ends.end(), known_.begin(), known_.end());
      ends = shape_.far_apart(ends, kLanes);
    }
    return {choose(ends), shape_.axes};
  }

 private:
  [[nodiscard]] std::size_t size() const { return guess_.centre.size(); }
  [[nodiscard]] bool has_callbacks() const {
    return density_.log_density || !region_.tests().empty();
  }

  /// Minus infinity outside the region. The user's functions see no point outside the polytope.
  [[nodiscard]] double log_density(const Numbers& position) const {
    const Polytope& hull = *region_.hull();
    detail::Rows<double> packed(1, size());
    detail::Rows<double> activity(1, hull.rows());
    std::copy(position.begin(), position.end(), packed[0]);
    detail::Access::matrix(hull).multiply(packed, activity, 1);
    if (!hull.within_limits(activity.span(0))) return -kInfinity;
    for (const Ellipsoid& ellipsoid : region_.ellipsoids()) {
      if (value_at(ellipsoid.form, position) < ellipsoid.level) return -kInfinity;
    }
    Numbers point(hull.variables());
    hull.to_variables(activity.span(0), point);
    double value = 0;
    for (const PointFunction& test : region_.tests()) {
      test.evaluate(point, {&value, 1}, "membership test");
      if (std::exchange(value, 0) == 0) return -kInfinity;
    }
    if (density_.log_density) density_.log_density->evaluate(point, {&value, 1}, "log-density");
    return density_.quadratic ? value_at(*density_.quadratic, position) : value;
  }

  /// The start, moved off the boundary, where a chord may have length 0.
  [[nodiscard]] Numbers pulled_inside(const Numbers& start) const {
    for (const double share : {1e-7, 1e-12, 0.}) {
      Numbers nearer = start;
      for (std::size_t j = 0; j < size(); ++j) nearer[j] += share * (guess_.centre[j] - start[j]);
      if (log_density(nearer) > -kInfinity) return nearer;
    }
    fail("start is outside the region, or the density is zero there");
  }

  [[nodiscard]] Numbers first_inside() const {
    if (log_density(guess_.centre) > -kInfinity) return guess_.centre;
    for (const Numbers& position : guess_.scattered) {
      if (log_density(position) > -kInfinity) return position;
    }
    fail("The density is zero at all of ", guess_.scattered.size() + 1,
         " points that were tried. Pass a start at which it is positive.");
  }

  [[nodiscard]] std::shared_ptr<const Walk> sweeps(const Dense& axes, std::size_t thin,
                                                   double wide_share) const {
    const Numbers flat = axes.flat();
    HitAndRunTuning tuning{thin, Path::axis, Scan::systematic, flat, archive_, wide_share};
    if (!archive_.empty()) tuning.mixture = {weights_, means_, factors_, size() + 4};
    return std::make_shared<HitAndRun>(region_, density_, tuning);
  }

  /// What a round of sweeps shows.
  struct Round {
    Points positions;
    Numbers lengths;  // How much the axes were stretched, along the principal directions.
    bool unchanged;
    double correlation;
  };

  /// Runs one round of the walk, and refits the shape that it was built with.
  Round refit(SymmetricRoot& shape, Pilot& pilot, const Walk& walk, std::size_t length) const {
    Points positions(kLanes * length);
    pilot.run(walk, 4);
    for (std::size_t draw = 0; draw < length; ++draw) {
      pilot.run(walk, 1);
      for (const Chain& chain : pilot.chains)
        positions[chain.index * length + draw] = chain.position;
    }
    const warmup::Standardized found({shape.whitened(positions), kLanes, length, size()});
    const Dense scores(positions.size(), size(), found.scores);
    Dense products = scores.transposed() * scores;
    // The identity is added so that no eigenvalue is zero, and none loses its vector.
    for (std::size_t j = 0; j < size(); ++j) products[j][j] += static_cast<double>(scores.rows());
    Spectrum spectrum(products);
    for (double& value : spectrum.values) value = value / static_cast<double>(scores.rows()) - 1;
    const bool unchanged = found.shrink(spectrum.values);
    for (double& value : spectrum.values) value = std::sqrt(value);
    Dense stretch = spectrum.with(spectrum.values);
    stretch.scale_rows(found.spread);
    shape = SymmetricRoot(shape.axes * stretch);
    if (!shape.is_usable()) return {};
    return {std::move(positions), Spectrum(stretch).values, unchanged, found.correlation};
  }

  [[nodiscard]] std::size_t round_length() const { return std::max<std::size_t>(28, size() + 20); }

  /// Runs rounds of sweeps, and refits the axes after each until they stop changing. Returns where
  /// the chains ended.
  Points fit(const Points& starts, Stage stage) {
    Pilot pilot(starts, stage);
    std::size_t thin = 1;
    bool trusted = stage != kFirstFit;
    for (std::size_t round = 0; round < kMostRounds; ++round) {
      const auto walk = sweeps(shape_.axes, thin, trusted ? kWideShare : 1);
      auto [positions, lengths, unchanged, correlation] =
          refit(shape_, pilot, *walk, round == 0 ? 12 : round_length());
      if (!shape_.is_usable()) break;
      if (has_callbacks()) refill_archive(std::move(positions));

      trusted = largest(lengths) < 4 && smallest(lengths) > 0.2;
      if (unchanged && round > 0) {
        if (correlation < 0.8 || thin > 1) return pilot.positions();
        thin = 3;
      }
      // Along a direction with infinite mass, the axes grow by over 1.8 times in every round.
      if (round >= kRounds && trusted && largest(lengths) < 1.8) return pilot.positions();
    }
    fail(
        "The chains' spread does not settle, so the density may be improper. Add a bound, or "
        "check its signs.",
        kUseSample);
  }

  /// The moments of a mode, from chains whose steps are too short to leave it.
  [[nodiscard]] std::optional<Component> component_at(const Numbers& mode) const {
    SymmetricRoot shape = shape_;
    Pilot pilot({mode}, kComponent);
    Round round{};
    for (std::size_t done = 0; done < kRounds && (done < 2 || !round.unchanged); ++done) {
      round = refit(shape, pilot, *sweeps(shape.axes, 1, kNeverWide), round_length());
      if (!shape.is_usable()) return {};
    }
    const Dense covariance = shape.axes * shape.axes.transposed();
    Dense inverse = covariance;
    if (invert_cholesky(inverse) < size()) return {};
    Component found{0, Numbers(size()), covariance * inverse.transposed(), pilot.positions()[0]};
    // For modes of one form, the log of the mass is the mean log-density plus that of the volume.
    const auto count = static_cast<double>(round.positions.size());
    for (const Numbers& position : round.positions) {
      found.log_mass += log_density(position) / count;
      for (std::size_t j = 0; j < size(); ++j) found.mean[j] += position[j] / count;
    }
    for (std::size_t j = 0; j < size(); ++j) {
      found.log_mass -= detail::log(inverse[j][j]);
      found.cholesky[j][j] = 1 / inverse[j][j];
      std::fill(found.cholesky[j] + j + 1, found.cholesky[j] + size(), 0);
    }
    return found;
  }

  /// The modes that have mass, the heaviest first. A single mode needs no mixture, and gives none.
  [[nodiscard]] std::vector<Component> components_at(const Points& modes) const {
    std::vector<Component> components;
    for (std::size_t i = 0; modes.size() > 1 && i < modes.size(); ++i) {
      if (auto found = component_at(modes[i]); found && std::isfinite(found->log_mass)) {
        components.push_back(std::move(*found));
      }
    }
    std::stable_sort(components.begin(), components.end(),
                     [](const auto& a, const auto& b) { return a.log_mass > b.log_mass; });
    while (!components.empty() && components.back().log_mass < components[0].log_mass - 14) {
      components.pop_back();
    }
    return components;
  }

  /// Uniform in the box of `reach` times each column of `axes`, about the centre.
  Numbers scattered_about(const Numbers& centre, const Dense& axes, double reach) {
    Numbers scores(size());
    for (double& score : scores) score = (2 * rng_.uniform() - 1) * reach;
    Numbers position = axes * scores;
    for (std::size_t j = 0; j < size(); ++j) position[j] += centre[j];
    return position;
  }

  /// The modes that `start` and the scattered points lead to.
  std::vector<Component> find_components(const LogDensityAt& value, const Numbers& start,
                                         const Points& scattered) {
    const Points modes = find_modes(value, {start}, scattered, shape_.axes);
    std::vector<Component> components = components_at(modes);
    if (!guess_.scattered.empty()) return components;
    // With no bounds, the first points had the scale of the pilot, which may have blended several
    // modes. So each mode gets points on its own scale.
    std::vector<std::pair<Numbers, Dense>> boxes;
    boxes.reserve(components.size());
    for (const Component& each : components) {
      boxes.emplace_back(each.mean, diagonal(each.cholesky.row_norms()));
    }
    if (boxes.empty()) boxes.emplace_back(modes[0], diagonal(shape_.units));
    Points more;
    for (std::size_t k = 0; k < kScattered; ++k) {
      const auto& [centre, axes] = boxes[k % boxes.size()];
      Numbers position = scattered_about(centre, axes, kReach);
      if (value(position) > -kInfinity) more.push_back(std::move(position));
    }
    const Points all = find_modes(value, modes, more, shape_.axes);
    return all.size() > modes.size() ? components_at(all) : components;
  }

  /// Fits a mixture proposal. Returns a typical position in each mode.
  Points fit_mixture(const std::vector<Component>& components) {
    Points typical;
    for (const Component& each : components) {
      // A floor on the weights keeps proposing a mode whose mass was underestimated.
      weights_.push_back(detail::exp(each.log_mass - components[0].log_mass) + 0.05);
      const Numbers factor = each.cholesky.flat();
      means_.insert(means_.end(), each.mean.begin(), each.mean.end());
      factors_.insert(factors_.end(), factor.begin(), factor.end());
      typical.push_back(each.typical);
    }
    return typical;
  }

  void refill_archive(Points positions) {
    // The search's points are kept, since the chains may have left some modes or pieces.
    if (searched_) positions.insert(positions.end(), known_.begin(), known_.end());
    const auto cells = warmup::cells_of(shape_.whitened(positions), size());
    std::vector<std::vector<std::size_t>> members(warmup::kCells);
    for (std::size_t i = 0; i < cells.size(); ++i) members[cells[i]].push_back(i);
    archive_.clear();
    for (const auto& cell : members) {
      for (std::size_t k = 0; k < warmup::kPointsACell && !cell.empty(); ++k) {
        const Numbers& position = positions[cell[rng_.below(cell.size())]];
        archive_.insert(archive_.end(), position.begin(), position.end());
      }
    }
  }

  /// Multi-start search for other modes and pieces. Returns typical positions in all that it finds.
  Points search(const Points& ends) {
    // Far from its mass, the user's function may overflow.
    const auto forgiving = [&](const Numbers& position) {
      try {
        return log_density(position);
      } catch (const BadValue&) {
        return -kInfinity;
      }
    };
    Points scattered = guess_.scattered;
    for (std::size_t k = 0; guess_.scattered.empty() && k < kScattered; ++k) {
      scattered.push_back(scattered_about(ends[0], shape_.axes, kReaches[k % kReaches.size()]));
    }
    Points inside{ends[0]};
    for (const Numbers& position : scattered) {
      if (forgiving(position) > -kInfinity) inside.push_back(position);
    }
    archive_.clear();
    Points in_modes;
    if (density_.log_density) {
      in_modes = fit_mixture(find_components(forgiving, ends[0], inside));
    }
    // Half of the chains start far apart, and half where chance has put them.
    Points starts = shape_.far_apart(inside, kSearchChains / 2);
    while (starts.size() < kSearchChains) starts.push_back(inside[rng_.below(inside.size())]);
    Pilot pilot(starts, kSearch, kSearchChains);
    // The short steps of the first half settle the chains in the modes nearest to them.
    pilot.run(*sweeps(shape_.axes, 1, kNeverWide), kSearchSweeps / 2);
    pilot.run(*sweeps(shape_.axes, 1, 1), kSearchSweeps / 2);

    Points found = pilot.positions();
    found.insert(found.end(), ends.begin(), ends.end());
    Numbers heights(found.size());
    for (std::size_t i = 0; i < found.size(); ++i) heights[i] = log_density(found[i]);
    Points kept = in_modes;
    for (std::size_t i = 0; i < found.size(); ++i) {
      // A chain this far below the best is still in a tail, or in a mode with next to no mass.
      if (heights[i] >= largest(heights) - 2 * static_cast<double>(size()) - 30)
        kept.push_back(found[i]);
    }
    searched_ = true;
    return kept;
  }

  Tuned choose(const Points& ends) {
    const Polytope& hull = *region_.hull();
    const std::size_t forms = region_.ellipsoids().size() + (density_.quadratic ? 1 : 0);
    const warmup::Costs costs =
        warmup::TargetCosts(hull.rows(), size(), hull.variables(), forms, has_callbacks()).sweeps();
    // The coordinate axes are tried too: if mass lies along facets, oblique steps are short.
    const Dense own = diagonal(inverses(shape_.whitening.row_norms()));
    const std::vector<Candidate> candidates{
        {costs, [&](std::size_t thin) { return sweeps(shape_.axes, thin, kWideShare); }},
        {costs, [&](std::size_t thin) { return sweeps(own, thin, kWideShare); }}};
    Pilot pilot(ends, kChoice);
    const auto choice =
        pilot.choose(candidates, hull, std::min(warmup::kMostCost, costs.at(kMostSweeps / 5.)));
    const auto walk = candidates[choice.candidate].build(std::min(choice.thin, kMostSweeps));
    require(mixes(*walk, hull, ends),
            "The tuned chains mix too slowly, or stay apart: the target "
            "may be improper, or have several modes or pieces.",
            kUseSample);
    return {walk, choice.cost, ends};
  }

  const Region& region_;
  Density density_;
  const Guess& guess_;
  SymmetricRoot shape_;
  Points known_;
  bool searched_ = false;
  Numbers archive_;
  Numbers weights_, means_, factors_;  // As in MixtureTuning.
  Rng rng_{0, Stream{kSearch}};
};

}  // namespace

Adapted adapt(const Region& region, const Density& density, const Guess& guess,
              const Points& starts) {
  return Adaptation(region, density, guess).run(starts);
}

bool mixes(const Walk& walk, const Polytope& polytope, const Points& starts) {
  return Pilot(starts, kCheck).correlation(walk, polytope) < warmup::kMeasurable;
}

}  // namespace chordwalk::embedding
