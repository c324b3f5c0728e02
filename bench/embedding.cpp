// The C++ side of embedding.py and of the truth family in truth/families/embedded.py.
//
//     embedding replay PREPARATION DRAWS    prints the CPU seconds to draw, and a sum of the draws
//     embedding draws POLYTOPE SEED DRAWS   writes POLYTOPE.draws, and prints all the CPU seconds
//     embedding mean POLYTOPE SEED WIDTH    prints what mean_of() finds of a small simulator
//     embedding mixture POLYTOPE SEED WIDTH the same of the first weight in a normal mixture
//
// support/embedded.py writes the POLYTOPE. An Error is printed, and the status is then 2.

#include <algorithm>
#include <chordwalk/chordwalk.hpp>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <fstream>

namespace {

using namespace chordwalk;
using Numbers = std::vector<double>;

double seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

Numbers read(std::istream& file, std::size_t count) {
  Numbers values(count);
  file.read(reinterpret_cast<char*>(values.data()), static_cast<std::streamsize>(8 * count));
  return values;
}

LinearConstraints read_polytope(std::istream& file) {
  const Numbers sizes = read(file, 2);
  const auto size = static_cast<std::size_t>(sizes[0]);
  LinearConstraints polytope;
  for (std::size_t j = 0; j < size; ++j) {
    const Numbers bounds = read(file, 2);
    polytope.add_variable('x' + std::to_string(j), bounds[0], bounds[1]);
  }
  std::vector<LinearTerm> terms(size);
  while (polytope.rows().size() < static_cast<std::size_t>(sizes[1])) {
    const Numbers row = read(file, 2 + size);
    for (std::size_t j = 0; j < size; ++j) terms[j] = {j, row[2 + j]};
    polytope.add_range(terms, row[0], row[1]);
  }
  return polytope;
}

void replay(const std::string& path, std::size_t draws) {
  auto sampler = Preparation(path).sampler();
  const double loaded = seconds();
  double sum = 0;
  sampler.run(draws, [&](const Draw& draw) { sum += draw.chain == 0 ? draw.values[0] : 0; });
  std::printf("%g %.17g\n", seconds() - loaded, sum);
}

void write_draws(const std::string& path, std::uint64_t seed, std::size_t draws) {
  std::ifstream file(path, std::ios::binary);
  const LinearConstraints polytope = read_polytope(file);
  const double started = seconds();
  Sampler sampler(polytope, {.seed = seed});
  Numbers values(sampler.chains() * draws * sampler.variables());
  sampler.fill(values);
  std::printf("%g\n", seconds() - started);
  std::ofstream(path + ".draws", std::ios::binary)
      .write(reinterpret_cast<char*>(values.data()),
             static_cast<std::streamsize>(8 * values.size()));
}

void print_mean_of(Sampler& sampler, const std::function<double(std::span<const double>)>& simulate,
                   double half_width) {
  const MeanResult found = mean_of(sampler, simulate, {"y", half_width});
  require(found.converged(), found.summary);
  std::printf("%.17g %.17g\n", found.outputs[0].mean, found.outputs[0].half_width);
}

// The simulator is t + t^2, where t = weights . (x - centre). Those follow the polytope.
void print_mean(const std::string& path, std::uint64_t seed, double half_width) {
  std::ifstream file(path, std::ios::binary);
  Sampler sampler(read_polytope(file), {.seed = seed});
  const Numbers weights = read(file, sampler.variables());
  const Numbers centre = read(file, sampler.variables());
  const auto simulate = [&](std::span<const double> x) {
    double t = 0;
    for (std::size_t j = 0; j < x.size(); ++j) t += weights[j] * (x[j] - centre[j]);
    return t + t * t;
  };
  print_mean_of(sampler, simulate, half_width);
}

// The terms' number, log-heights, centres and inverse roots follow the polytope. The start is the
// last centre.
void print_weight(const std::string& path, std::uint64_t seed, double half_width) {
  std::ifstream file(path, std::ios::binary);
  const LinearConstraints space = read_polytope(file);
  const std::size_t size = space.variables().size();
  const auto count = static_cast<std::size_t>(read(file, 1)[0]);
  const Numbers levels = read(file, count);
  const Numbers centres = read(file, count * size);
  const Numbers inverses = read(file, count * size * size);
  Numbers terms(count);
  Numbers scores(count);  // The last standard score under each term.
  const auto log_density = [&](std::span<const double> x) {
    terms = levels;
    for (std::size_t k = 0; k < count; ++k) {
      for (std::size_t i = 0; i < size; ++i) {
        scores[k] = 0;
        for (std::size_t j = 0; j < size; ++j)
          scores[k] += (x[j] - centres[k * size + j]) * inverses[(k * size + j) * size + i];
        terms[k] -= scores[k] * scores[k] / 2;
      }
    }
    const double top = *std::max_element(terms.begin(), terms.end());
    double sum = 0;
    for (const double term : terms) sum += std::exp(term - top);
    return top + std::log(sum);
  };
  // The scores add a mean of 0. They keep the output varying, so a missed mode gives a wrong
  // answer.
  const auto simulate = [&](std::span<const double> x) {
    const double whole = log_density(x);
    double y = 0;
    for (std::size_t k = 0; k < count; ++k)
      y += std::exp(terms[k] - whole) * ((k == 0 ? 1 : 0) + scores[k] / 10);
    return y;
  };
  const Numbers start(centres.end() - static_cast<std::ptrdiff_t>(size), centres.end());
  Sampler sampler(space, log_density, {.seed = seed, .start = start});
  print_mean_of(sampler, simulate, half_width);
}

}  // namespace

int main(int /*count*/, char** arguments) {
  const std::string job = arguments[1];
  const std::size_t number = std::stoul(arguments[3]);
  try {
    if (job == "replay") replay(arguments[2], number);
    if (job == "draws") write_draws(arguments[2], number, std::stoul(arguments[4]));
    if (job == "mean") print_mean(arguments[2], number, std::stod(arguments[4]));
    if (job == "mixture") print_weight(arguments[2], number, std::stod(arguments[4]));
  } catch (const Error& error) {
    std::puts(error.what());
    return 2;
  }
}
