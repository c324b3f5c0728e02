#include "bindings.hpp"

namespace chordwalk::bindings {

void bind_accumulators(py::module_& /*module*/) {}

}  // namespace chordwalk::bindings
