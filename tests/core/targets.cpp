// The C++ interface to regions and densities, as a simulator that owns the loop uses it.
#include <cmath>
#include <cstdio>
#include <limits>
#include <numbers>
#include <string>
#include <vector>

#include "chordwalk/walks/hit_and_run.hpp"
#include "chordwalk/walks/mirror.hpp"
#include "chordwalk/walks/walker.hpp"

namespace {

using namespace chordwalk;
using Numbers = std::vector<double>;
using Point = std::span<const double>;

int failures = 0;

void check(bool holds, const std::string& what) {
  if (!holds) std::printf("failed: %s\n", what.c_str());
  failures += holds ? 0 : 1;
}

/// The first variable has this mean, within 4 standard errors, which are small.
void check_mean(const char* what, const Walk& walk, const Numbers& start, double exact) {
  constexpr int kBatches = 100;
  constexpr int kSize = 1000;
  Walker walker(walk, Chain(start, 7, 0));
  double sum = 0;
  double squares = 0;
  for (int batch = 0; batch < kBatches; ++batch) {
    double miss = -exact;
    for (int i = 0; i < kSize; ++i) miss += walker.step()[0] / kSize;
    sum += miss;
    squares += miss * miss;
  }
  const double miss = sum / kBatches;
  const double error = std::sqrt((squares / kBatches - miss * miss) / kBatches);
  check(error < 0.02 && std::abs(miss) < 4 * error, what);
}

template <class Kind = Error, class Work>
void check_error(const std::string& words, const Work& work) {
  try {
    work();
  } catch (const Kind& error) {
    return check(std::string(error.what()).find(words) != std::string::npos, error.what());
  }
  check(false, words);
}

}  // namespace

int main() {
  const Numbers origin{0, 0};
  const Numbers unit{1, 0, 0, 1};
  const Numbers start{0.5, 0.1};
  const Polytope right(Numbers{-1, 0}, Numbers{0});
  const Ellipsoid disc(origin, unit);
  const Region below([](Point x) { return x[1] < x[0]; }, origin, Numbers{1, 1});
  const double half_normal = std::sqrt(2 / std::numbers::pi);

  check_mean("half disc", HitAndRun(right & disc), start, 4 / (3 * std::numbers::pi));
  check_mean("triangle", HitAndRun(below), start, 2. / 3);
  check_mean("tilted triangle", HitAndRun(below, [](Point x) { return std::log(x[0]); }), start,
             0.75);
  check_mean("normal", HitAndRun(right, gaussian(origin, unit)), start, half_normal);
  check_mean("shifted normal", HitAndRun(right, gaussian(Numbers{9, 2}, Numbers{1, 0.5, 0.5, 1})),
             start, 9);
  check_mean("mirror", Mirror(std::make_shared<Polytope>(right), gaussian(Numbers{9, 2}, unit)),
             start, 9);
  const auto bell = [](Point x) { return -(x[0] * x[0] + x[1] * x[1]) / 2; };
  check_mean("slices", HitAndRun(right, bell, {.path = Path::axis}), start, half_normal);
  check_mean("rejection", HitAndRun(below, {}, {.path = Path::box, .box_center = origin}), start,
             2. / 3);

  const HitAndRun walk(right, bell);
  Walker walker(walk, Chain(start, 1, 0));
  const Chain saved = walker.chain();
  const double first = walker.step()[0];
  walker.chain() = saved;
  check(walker.step()[0] == first, "a restored chain repeats itself");

  const auto step = [](const HitAndRun& some, const Numbers& from) {
    Walker(some, Chain(from, 1, 0)).step();
  };
  check_error("not positive definite", [&] { gaussian(origin, Numbers{1, 2, 2, 1}); });
  check_error("ellipsoid", [&] { step(HitAndRun(disc), {2, 0}); });
  check_error("outside", [&] { step(HitAndRun(below), {0.1, 0.5}); });
  check_error("cannot be intersected", [&] { disc& Ellipsoid(Numbers{0}, Numbers{1}); });
  check_error<Improper>("unbounded", [&] { step(HitAndRun(right), start); });
  check_error<Improper>("unbounded",
                        [&] { step(HitAndRun(right, [](Point) { return 0.; }), start); });
  check_error<BadValue>("NaN at (0.5, 0.1)", [&] {
    step(HitAndRun(disc, [](Point) { return std::numeric_limits<double>::quiet_NaN(); }), start);
  });
  return failures;
}
