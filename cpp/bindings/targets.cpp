#include "bindings.hpp"

namespace chordwalk::bindings {

void bind_targets(py::module_& /*module*/) {}

}  // namespace chordwalk::bindings
