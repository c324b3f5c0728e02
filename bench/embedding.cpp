// embedding PREPARATION DRAWS: prints the CPU seconds to load, and to draw, and a sum of the draws.

#include <chordwalk/embedding/preparation.hpp>
#include <cstdio>
#include <ctime>

int main(int /*count*/, char** arguments) {
  const auto seconds = [] { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; };
  const double started = seconds();
  auto sampler = chordwalk::Preparation(arguments[1]).sampler();
  const double loaded = seconds();
  double sum = 0;
  sampler.run(std::stoul(arguments[2]), [&](const chordwalk::Draw& draw) {
    if (draw.chain == 0) sum += draw.values[0];
  });
  std::printf("%g %g %.17g\n", loaded - started, seconds() - loaded, sum);
}
