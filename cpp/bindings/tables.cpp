#include <pybind11/stl.h>

#include <string_view>

#include "bindings.hpp"
#include "tables/delimited.hpp"

namespace chordwalk::bindings {
namespace {

py::list first_rows(const py::bytes& text, char separator, std::size_t count) {
  py::list rows;
  for (const tables::Row& row : tables::first_rows(std::string_view(text), separator, count)) {
    rows.append(py::make_tuple(row.place.offset, row.place.row, row.fields));
  }
  return rows;
}

py::tuple read_body(const py::bytes& text, std::size_t offset, std::size_t row, char separator,
                    char decimal_mark, const Array<bool>& as_words,
                    py::array_t<double, py::array::c_style> numbers) {
  const std::string_view bytes(text);
  const std::span<double> cells(in_place(numbers), static_cast<std::size_t>(numbers.size()));
  tables::Body body;
  {
    const py::gil_scoped_release released;
    body = tables::read_body(bytes, {offset, row}, separator, decimal_mark, view(as_words), cells);
  }
  py::dict words;
  for (std::size_t column = 0; column < body.words.size(); ++column) {
    if (const tables::Words& found = body.words[column]; !found.codes.empty()) {
      words[py::int_(column)] =
          py::make_tuple(found.distinct, to_array<std::uint32_t>(found.codes));
    }
  }
  return py::make_tuple(to_array<std::size_t>(body.rows), words);
}

}  // namespace

void bind_tables(py::module_& module) {
  module.def("first_rows", &first_rows, py::arg("text"), py::arg("separator"), py::arg("count"));
  module.def(
      "most_rows",
      [](const py::bytes& text, std::size_t width) {
        return tables::most_rows(std::string_view(text), width);
      },
      py::arg("text"), py::arg("width"));
  module.def("read_body", &read_body, py::arg("text"), py::arg("offset"), py::arg("row"),
             py::arg("separator"), py::arg("decimal_mark"), py::arg("as_words"),
             py::arg("numbers").noconvert());
}

}  // namespace chordwalk::bindings
