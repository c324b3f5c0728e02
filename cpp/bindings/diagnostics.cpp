#include "bindings.hpp"

namespace chordwalk::bindings {

void bind_diagnostics(py::module_& /*module*/) {}

}  // namespace chordwalk::bindings
