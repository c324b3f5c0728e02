// Samplers that tune themselves, against exact means; what they refuse; and mean_of.
// tuning CHECKPOINT: the file is one that release 0.1.0 saved from the loop in check_plain_loop.

#include <array>
#include <chordwalk/chordwalk.hpp>
#include <cmath>
#include <fstream>
#include <sstream>

#include "check.hpp"

using namespace chordwalk;
using Point = std::span<const double>;

namespace {

constexpr double kInfinity = LinearConstraints::kInfinity;

void check_mean(std::string_view subject, Sampler sampler,
                const std::function<double(Point)>& output, double exact, double largest_error) {
  const MeanSettings few{.max_runs = 40'000, .rule = {.min_draws = 2048}};
  const MeanResult found = mean_of(sampler, output, {"output", 2 * largest_error}, few);
  const Estimate& estimate = found.outputs[0];
  check(found.converged() && std::abs(estimate.mean - exact) < 4 * estimate.mcse, subject,
        found.summary);
}

// A pressure of 1e5 to 3e5 pascals beside a gap of 1 to 2 millimetres.
const std::array<double, 8> kA{1, 0, -1, 0, 0, 1, 0, -1};
const std::array kB{3e5, -1e5, 2e-3, -1e-3};
const std::array kStart{1.2e5, 1.5e-3};
double load(Point x) { return x[1] * 1e3 + x[0] / 1e6; }

/// How many standard errors the mean of the plain loop is from the exact one.
double error_of_plain_loop(Sampler sampler) {
  BatchMeans means(1, {.chains = sampler.chains()});
  while (!means.done(0.02)) {
    sampler.run(256, [&](const Draw& draw) { means.add(load(draw.values), draw.chain); });
  }
  return std::abs(means.estimates()[0].mean - 1.7) / means.estimates()[0].mcse;
}

void check_plain_loop(const char* released) {
  const auto box = std::make_shared<const Polytope>(kA, kB);
  const SamplerSettings tuned{.seed = 1, .burn_in = 20};
  const SamplerSettings untuned{.seed = 1, .burn_in = 20, .tune = false};
  check(error_of_plain_loop({HitAndRun(box), kStart, tuned}) < 4, "hit-and-run", "fits its axes");
  check(error_of_plain_loop({Billiard(box), kStart, tuned}) < 4, "billiard", "fits its axes");
  check(error_of_plain_loop({HitAndRun(box), kStart, untuned}) > 10, "an untuned walk", "is off");

  Sampler stuck(HitAndRun(box), kStart, untuned);
  const MeanResult found = mean_of(stuck, load, {"load", 0.02}, {.max_runs = 10'000});
  check(found.stop_reason == StopReason::max_runs && found.runs == 10'000 &&
            found.summary.find("Input x0") != std::string::npos,
        "mean_of names an input that does not mix", found.summary);

  Sampler resumed(HitAndRun(box), kStart, tuned);
  BatchMeans means(1);
  load_checkpoint(released, resumed, means);
  check(resumed.draws() == 2 && means.count() == 16, "a released checkpoint", "opens whole");
  check(error_of_plain_loop(std::move(resumed)) < 4, "a released checkpoint", "goes on tuned");
}

/// Three shares that sum to 1, in very different units.
LinearConstraints shares() {
  LinearConstraints space;
  const std::size_t a = space.add_variable("a", 0);
  const std::size_t b = space.add_variable("b", 0);
  const std::size_t c = space.add_variable("c", 0);
  space.add_equality({{a, 1}, {b, 1e6}, {c, 1e-6}}, 1, "total");
  return space;
}

LinearConstraints line(double lower = -kInfinity, double upper = kInfinity) {
  LinearConstraints space;
  space.add_variable("x", lower, upper);
  return space;
}

void check_targets() {
  const auto first = [](Point x) { return x[0]; };
  const auto square = [](Point x) { return x[0] * x[0]; };
  check_mean("uniform", Sampler(shares()), square, 1. / 6, 0.01);
  check_mean("Dirichlet", {shares(), [](Point x) { return 2 * std::log(x[0]); }}, first, 0.6, 0.01);
  check_mean("exponential", {line(5e6), exponential(std::array{-1e-3})}, first, 5.001e6, 50);
  check_mean("Gaussian tail", {line(1e3), gaussian(std::array{0.}, std::array{1.})}, first,
             1e3 + 1e-3, 5e-5);

  const auto ridge = [](Point x) {
    const double along = x[0] / 1e5 - 3;
    const double across = (x[1] * 1e5 - along) * 100;
    return -(along * along + across * across) / 2;
  };
  LinearConstraints plane = line();
  plane.add_variable("y");
  check_mean("ridge", {plane, ridge, {.start = {0, 0}}}, square, 1e11, 3e9);
  const auto modes = [](Point x) {
    return std::max(-(x[0] - 20) * (x[0] - 20) / 2, std::log(0.25) - x[0] * x[0] / 2);
  };
  check_mean("two modes", {line(-50, 50), modes, {.start = {0}}}, first, 16, 0.3);
  // Half of the mass is in a narrow mode, which chains from the broad one never enter.
  LinearConstraints cube;
  for (const char* name : {"a", "b", "c", "d", "e", "f"}) cube.add_variable(name, -10, 10);
  const auto hidden = [](Point x) {
    double broad = 0;
    double narrow = -6 * std::log(0.3);
    for (const double each : x) {
      broad -= (each + 4) * (each + 4) / 2;
      narrow -= (each - 4) * (each - 4) / 0.18;
    }
    return std::max(broad, narrow);
  };
  check_mean("narrow mode", {cube, hidden, {.burn_in = 20, .start = std::vector(6, -4.)}}, first, 0,
             0.2);
  const std::array<double, 4> needle{1e8, 0.999, 0.999, 1e-8};
  check_mean("ellipsoid", Sampler(Ellipsoid(std::array{0., 0.}, needle)), square, 2.5e7, 1e6);
  const Region pieces([](Point x) { return x[0] < 1e5 || x[1] > 9e-4 + x[0] * 1e-10; },
                      std::array{0., 0.}, std::array{1e6, 1e-3});
  const auto in_corner = [](Point x) { return x[0] < 1e5 ? 1. : 0.; };
  check_mean("region", Sampler(pieces), in_corner, 1 / 1.405, 0.02);
}

void check_refusals() {
  const auto with = [](const std::vector<LinearTerm>& terms, double lower, double upper) {
    LinearConstraints space = shares();
    space.add_range(terms, lower, upper, "extra");
    Sampler{space};
  };
  check_refused("empty: no point meets all of the lower limit of variable b",
                [&] { with({{0}}, 1.001, kInfinity); });
  check_refused("empty: the equalities fix constraint extra at 2",
                [&] { with({{0, 2}, {1, 2e6}, {2, 2e-6}}, 3, 4); });
  check_refused("hidden equality", [&] { with({{0}, {1, 1e6}}, 1, kInfinity); });
  check_refused("chordwalk.export", [&] { with({{0}, {1}}, -kInfinity, 0); });
  check_refused("coefficient of b in constraint extra", [&] { with({{1, kInfinity}}, 0, 1); });
  check_refused("only 3 variables", [&] { with({{3}}, 0, 1); });
  check_refused("No value of variable x", [] { line(1, 0); });
  check_refused("two variables named 'a'", [] { shares().add_variable("a"); });
  check_refused("A has 8 entries", [] { shares().add_equalities(kA, kB); });
  check_refused("no variables", [] { Sampler{LinearConstraints()}; });
  for (const double lower : {0., -kInfinity}) {
    check_refused("unbounded in variable d", [&] {
      LinearConstraints space = shares();
      space.add_variable("d", lower);
      Sampler{space};
    });
  }
  check_refused("does not fall off", [] { Sampler(line(0), exponential(std::array{1.})); });
  const auto too_heavy = [](Point x) { return -std::log(1 + x[0]) / 2; };
  check_refused("pass a start", [&] { Sampler(line(0), too_heavy); });
  check_refused("density", [&] { Sampler(line(0), too_heavy, {.start = {1}}); });
  check_refused("limit of constraint total", [] { Sampler(shares(), {.start = {1, 1, 1}}); });
  check_refused("prepares at most 500", [] {
    LinearConstraints space;
    for (int j = 0; j < 501; ++j) space.add_variable(std::to_string(j), 0, 1);
    Sampler{space};
  });
}

std::string contents(const char* path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

void check_mean_of() {
  const auto run = [](const MeanSettings& settings, std::uint64_t seed = 1) {
    Sampler sampler(shares(), {.seed = seed});
    const auto simulate = [](Point x, std::span<double> y) {
      y[0] = x[0];
      y[1] = 7;
    };
    return mean_of(sampler, simulate, {{"share", 0.01}, {"constant", kInfinity}}, settings);
  };
  const StoppingRule rule{.min_draws = 1024};
  const MeanResult whole = run({.folder = "whole", .rule = rule});
  check(whole.converged() && whole.outputs[0].half_width < 0.01 && whole.inputs.size() == 3,
        "mean_of converges", whole.summary);
  check(run({.max_seconds = 1e-9, .folder = "parts", .rule = rule}).stop_reason ==
            StopReason::max_seconds,
        "mean_of", "keeps to its time");
  check(run({.max_runs = 205, .folder = "parts", .rule = rule}).runs == 200, "mean_of",
        "keeps to its runs");
  check(run({.folder = "parts", .rule = rule}, 2).summary == whole.summary &&
            contents("parts/draws.csv") == contents("whole/draws.csv"),
        "mean_of", "resumes to the same end");

  Sampler sampler(shares());
  const auto never = mean_of(sampler, [](Point) { return 0.; }, {"crash", 1}, {.max_runs = 9000});
  check(never.summary.find("crash: it has never varied") != std::string::npos, "a flat output",
        never.summary);
  const auto root = [](Point x) { return std::sqrt(x[0] - 0.1); };
  check_refused("nan for root in draw", [&] { mean_of(sampler, root, {"root", 1}); });
  check_refused("name of an input", [&] { mean_of(sampler, root, {"a", 1}); });
  check_refused("must be positive", [&] { mean_of(sampler, root, {"root", 0}); });
}

}  // namespace

int main(int /*count*/, char** arguments) {
  check_plain_loop(arguments[1]);
  check_targets();
  check_refusals();
  check_mean_of();
  return failures;
}
