// How much room does a car have left when it has stopped for an obstacle, on average?
//
//     braking FOLDER [PREPARATION]
//
// Simulates scenarios until the mean is known to 0.25 m. FOLDER gets draws.csv, and a checkpoint
// from which the same command resumes. PREPARATION is a file from prepare.py, and replaces the
// scenarios built in here. All figures are illustrative.

#include <array>
#include <chordwalk/chordwalk.hpp>
#include <filesystem>
#include <iostream>

namespace cw = chordwalk;

namespace {

constexpr double kHalfWidth = 0.25;
constexpr std::size_t kDrawsARound = 256;
constexpr std::size_t kMostRuns = 1'000'000;

/// The simulator. A margin below zero is a collision.
double margin(double speed, double gap, double delay) {
  constexpr double kStep = 0.05;
  constexpr double kDeceleration = 8;
  gap -= speed * delay;
  for (; speed > kDeceleration * kStep; speed -= kDeceleration * kStep) {
    gap -= (speed - kDeceleration * kStep / 2) * kStep;
  }
  return gap - speed * speed / (2 * kDeceleration);
}

cw::Sampler built_in_scenarios() {
  // A x <= b, with x = (speed, gap, delay).
  const std::array<double, 18> A{
      -1,  0,  0,   // speed >= 10
      1,   0,  0,   // speed <= 35
      1.8, -1, 0,   // gap >= 1.8 speed
      0,   1,  0,   // gap <= 100
      0,   0,  -1,  // delay >= 0.2
      0,   0,  1,   // delay <= 0.6
  };
  const std::array<double, 6> b{-10, 35, 0, 100, -0.2, 0.6};
  const std::array<double, 3> start{20, 60, 0.4};
  return {cw::Coordinate(std::make_shared<cw::Polytope>(A, b), {.thin = 2}),
          start,
          {.seed = 1, .names = {"speed", "gap", "delay"}}};
}

bool study(cw::Sampler sampler, const std::filesystem::path& folder) {
  const std::size_t speed = sampler.column("speed");
  const std::size_t gap = sampler.column("gap");
  const std::size_t delay = sampler.column("delay");
  cw::BatchMeans means(1, {.chains = sampler.chains()});

  std::filesystem::create_directories(folder);
  const auto checkpoint = folder / "checkpoint";
  if (std::filesystem::exists(checkpoint)) cw::load_checkpoint(checkpoint, sampler, means);
  auto columns = sampler.names();
  columns.emplace_back("margin");
  cw::DrawWriter table(folder / "draws.csv", columns, means.count());

  while (!means.done(kHalfWidth) && means.count() < kMostRuns) {
    sampler.run(kDrawsARound, [&](const cw::Draw& draw) {
      const std::array outputs{margin(draw.values[speed], draw.values[gap], draw.values[delay])};
      means.add(outputs, draw.chain);
      table.write(draw, outputs);
    });
    table.flush();
    cw::save_checkpoint(checkpoint, sampler, means);
  }

  const bool converged = means.done(kHalfWidth);
  const cw::Estimate found = means.estimates()[0];
  std::cout << "mean margin " << found.mean << " +- " << found.half_width << " m after "
            << means.count() << " runs" << (converged ? "\n" : ", NOT converged\n");
  return converged;
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 2 && count != 3) {
    std::cerr << "usage: braking FOLDER [PREPARATION]\n";
    return 2;
  }
  try {
    auto sampler = count == 3 ? cw::Preparation(arguments[2]).sampler() : built_in_scenarios();
    return study(std::move(sampler), arguments[1]) ? 0 : 3;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
