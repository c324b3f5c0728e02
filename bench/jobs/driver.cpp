// driver JOB SIZE...: does a job on the numbers in input.bin, writes its answer to output.bin, and
// prints the CPU seconds of the job alone.

#include <algorithm>
#include <chordwalk/chordwalk.hpp>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace {

using namespace chordwalk;
using Numbers = std::vector<double>;
using View = std::span<const double>;

// The thread's clock, since the process's moves only in ticks under a limit on CPU time.
double seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

std::vector<RankSummary> summaries(const DrawsView& draws) {
  std::vector<Quantity> quantities;
  for (std::size_t i = 0; i < draws.variables; ++i) quantities.push_back({i});
  return summarize(draws, quantities);
}

// Draws until every variable has an ESS of 1,000, and returns them by (draw, chain, variable).
Numbers enough(Sampler sampler) {
  Numbers values;
  const std::size_t chains = sampler.chains(), size = sampler.variables();
  for (std::size_t more = 200;;) {
    sampler.run(more, [&](const Draw& draw) {
      values.insert(values.end(), draw.values.begin(), draw.values.end());
    });
    double ess = 1e9;
    for (const RankSummary& each :
         summaries({values, chains, sampler.draws(), size, 1, chains * size, size})) {
      ess = std::min({ess, each.ess_bulk, each.ess_tail});  // Passes over a constant's NaN.
    }
    if (ess >= 1000) return values;
    more = static_cast<std::size_t>(static_cast<double>(sampler.draws()) * (1200 / ess - 1));
  }
}

// The input is A, b and the covariance.
Numbers density(View input, std::size_t size) {
  const std::size_t cells = 2 * size * size;
  auto box = std::make_shared<const Polytope>(input.first(cells), input.subspan(cells, 2 * size));
  const Mirror walk(box, gaussian(Numbers(size), input.last(size * size)), {.thin = 2});
  return enough(Sampler(walk, Numbers(size, 1), {.seed = 1, .burn_in = 50}));
}

// The input has, for each node: whether it is observed, its parents' number, they, and its table.
Numbers gibbs(View input) {
  DiscreteModel model;
  for (auto next = input.begin(); next != input.end();) {
    const std::size_t node = model.add_variable("n" + std::to_string(model.names().size()), 3);
    const bool observed = *next++ != 0;
    std::vector<std::size_t> parents(static_cast<std::size_t>(*next++));
    std::ptrdiff_t entries = 3;
    for (std::size_t& parent : parents) {
      parent = static_cast<std::size_t>(*next++);
      entries *= 3;
    }
    model.add_table(parents, node, {next, next + entries});
    next += entries;
    if (observed) model.observe(node, 0);
  }
  return enough(Sampler(warm_up(model, {.seed = 1})));
}

// One row at a time, as from a simulator.
Numbers batch_means(const DrawsView& draws) {
  BatchMeans means(draws.variables, {.chains = draws.chains});
  for (std::size_t row = 0; row < draws.chains * draws.draws; ++row) {
    means.add(draws.values.subspan(row * draws.variables, draws.variables), row / draws.draws);
  }
  Numbers errors;
  for (const Estimate& each : means.estimates()) errors.push_back(each.mcse);
  return errors;
}

Numbers answer(const std::string& job, View input, const std::vector<std::size_t>& sizes) {
  if (job == "polytope") return enough(Preparation("input.chordwalk").sampler());
  if (job == "density") return density(input, sizes.at(0));
  if (job == "gibbs") return gibbs(input);
  const DrawsView draws{input, sizes.at(0), sizes.at(1), sizes.at(2)};
  if (job == "batch_means") return batch_means(draws);
  Numbers figures;
  for (const RankSummary& each : summaries(draws)) {
    figures.insert(figures.end(), {each.ess_bulk, each.ess_tail, each.rhat});
  }
  return figures;
}

}  // namespace

int main(int count, char** arguments) {
  std::vector<std::size_t> sizes;
  for (int i = 2; i < count; ++i) sizes.push_back(std::stoul(arguments[i]));
  Numbers input(std::filesystem::file_size("input.bin") / sizeof(double));
  std::ifstream("input.bin", std::ios::binary)
      .read(reinterpret_cast<char*>(input.data()), std::ssize(std::as_bytes(View(input))));
  const double began = seconds();
  const Numbers output = answer(arguments[1], input, sizes);
  std::printf("%g\n", seconds() - began);
  std::ofstream("output.bin", std::ios::binary)
      .write(reinterpret_cast<const char*>(output.data()), std::ssize(std::as_bytes(View(output))));
}
