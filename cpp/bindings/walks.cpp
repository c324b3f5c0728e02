#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "bindings.hpp"
#include "chordwalk/error.hpp"
#include "chordwalk/instruction_set.hpp"
#include "chordwalk/walks/walk.hpp"

namespace chordwalk::bindings {
namespace {

// Python holds chains as two arrays with a row a chain: positions, and the words of both streams.
using Positions = py::array_t<double, py::array::c_style>;
using Streams = py::array_t<std::uint64_t, py::array::c_style>;
constexpr std::size_t kWords = std::tuple_size_v<Rng::State>;

Rng read_stream(const std::uint64_t* words) {
  Rng::State state;
  std::copy_n(words, kWords, state.begin());
  return Rng(state);
}

void write_streams(const Chain& chain, std::uint64_t* words) {
  std::ranges::copy(chain.rng.state(), words);
  std::ranges::copy(chain.shared.state(), words + kWords);
}

Streams new_streams(std::uint64_t seed, std::size_t chains) {
  Streams streams({chains, 2 * kWords});
  for (std::size_t i = 0; i < chains; ++i) write_streams({{}, seed, i}, streams.mutable_data(i));
  return streams;
}

Draws as_draws(py::array_t<double>& out) {
  constexpr py::ssize_t kItem = sizeof(double);
  if (out.size() == 0) return {{}, 0, extent(out, 2)};
  const std::size_t each = extent(out, 1) * extent(out, 2);
  const auto steps = [&](py::ssize_t axis, py::ssize_t items) {
    return out.shape(axis) == 1 || out.strides(axis) == items * kItem;
  };
  require(steps(2, 1) && steps(1, out.shape(2)) && out.strides(0) >= 0,
          "each chain's draws must be contiguous");
  const auto stride = static_cast<std::size_t>(out.strides(0) / kItem);
  return {{in_place(out), (extent(out, 0) - 1) * stride + each},
          extent(out, 1),
          extent(out, 2),
          stride};
}

void advance_arrays(const Walk& walk, Positions& positions, Streams& streams,
                    py::array_t<double>& out, std::size_t threads) {
  require(positions.ndim() == 2 && streams.ndim() == 2 && out.ndim() == 3 &&
              extent(streams, 1) == 2 * kWords && streams.shape(0) == positions.shape(0) &&
              out.shape(0) == positions.shape(0),
          "positions, streams and draws must each have one row a chain");
  const std::size_t size = extent(positions, 1);
  double* const rows = in_place(positions);
  std::uint64_t* const words = in_place(streams);
  std::vector<Chain> chains;
  chains.reserve(extent(positions, 0));
  for (std::size_t i = 0; i < extent(positions, 0); ++i) {
    Chain& chain = chains.emplace_back(std::vector(rows + i * size, rows + (i + 1) * size), 0, i);
    chain.rng = read_stream(words + 2 * i * kWords);
    chain.shared = read_stream(words + (2 * i + 1) * kWords);
  }
  const Draws draws = as_draws(out);
  {
    const py::gil_scoped_release released;
    advance(walk, chains, draws, threads, signal_poll());
  }
  for (const Chain& chain : chains) {
    std::ranges::copy(chain.position, rows + chain.index * size);
    write_streams(chain, words + 2 * chain.index * kWords);
  }
}

}  // namespace

void bind_walks(py::module_& module) {
  py::class_<Walk, std::shared_ptr<Walk>>(module, "Walk")
      .def_property_readonly("state_size", &Walk::state_size)
      .def_property_readonly("variables", &Walk::variables)
      .def("advance", &advance_arrays, py::arg("positions").noconvert(),
           py::arg("streams").noconvert(), py::arg("out").noconvert(), py::arg("threads"));
  py::enum_<Scan>(module, "Scan")
      .value("systematic", Scan::systematic)
      .value("random", Scan::random);
  module.attr("LANES") = kLanes;
  module.def("new_streams", &new_streams, py::arg("seed"), py::arg("chains"));
  module.def("instruction_set", [] {
    return std::array{"baseline", "avx2", "avx512"}[static_cast<std::size_t>(instruction_set())];
  });
}

}  // namespace chordwalk::bindings
