#include "bindings.hpp"

namespace chordwalk::bindings {

void bind_gibbs(py::module_& /*module*/) {}

}  // namespace chordwalk::bindings
