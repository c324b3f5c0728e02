#include "bindings.hpp"

namespace chordwalk::bindings {

void bind_polytopes(py::module_& /*module*/) {}

}  // namespace chordwalk::bindings
