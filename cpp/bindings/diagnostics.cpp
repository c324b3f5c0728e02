#include <algorithm>
#include <cstdint>
#include <vector>

#include "bindings.hpp"
#include "chordwalk/diagnostics/rank_summary.hpp"
#include "chordwalk/error.hpp"

namespace chordwalk::bindings {
namespace {

using Strided = py::array_t<double, py::array::forcecast>;

/// Views the array in place if its layout allows, and otherwise replaces it with a copy.
DrawsView as_view(Strided& draws) {
  constexpr py::ssize_t kItem = sizeof(double);
  require(draws.ndim() == 3 && draws.size() > 0, "draws must be (chains, draws, variables)");
  const auto usable = [](py::ssize_t stride) { return stride >= 0 && stride % kItem == 0; };
  if (!std::all_of(draws.strides(), draws.strides() + 3, usable) ||
      !draws.attr("flags").attr("aligned").cast<bool>()) {
    draws = draws.attr("copy")();
  }
  const auto stride = [&](py::ssize_t axis) {
    return static_cast<std::size_t>(draws.strides(axis) / kItem);
  };
  std::size_t size = 1;
  for (py::ssize_t axis = 0; axis < 3; ++axis) size += (extent(draws, axis) - 1) * stride(axis);
  return {{draws.data(), size},
          extent(draws, 0),
          extent(draws, 1),
          extent(draws, 2),
          stride(2),
          stride(1),
          stride(0)};
}

py::array_t<RankSummary> summarize_array(Strided draws, const Array<std::size_t>& variables,
                                         const Array<std::int64_t>& states, double false_alarm,
                                         bool quantile_errors, std::size_t threads) {
  require(variables.size() == states.size(), "each quantity needs a variable and a state");
  std::vector<Quantity> quantities(view(variables).size());
  std::ranges::transform(
      view(variables), view(states), quantities.begin(),
      [](std::size_t variable, std::int64_t state) { return Quantity{variable, state}; });
  const DrawsView values = as_view(draws);
  std::vector<RankSummary> summaries;
  {
    const py::gil_scoped_release released;
    summaries = summarize(
        values, quantities,
        {.false_alarm = false_alarm, .quantile_errors = quantile_errors, .threads = threads});
  }
  return to_array<RankSummary>(summaries);
}

}  // namespace

void bind_diagnostics(py::module_& module) {
  PYBIND11_NUMPY_DTYPE(RankSummary, finite, varies, ess_bulk, ess_tail, rhat, ess_within,
                       tested_rhat, rhat_limit, folded, odd_chain, still_chains, fewest_moves,
                       quantiles, quantile_mcse);
  module.def("summarize", &summarize_array, py::arg("draws"), py::arg("variables"),
             py::arg("states"), py::arg("false_alarm"), py::arg("quantile_errors"),
             py::arg("threads"));
}

}  // namespace chordwalk::bindings
