#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// The fields of a table in text, with any line ends. Which separator and decimal mark it
/// has, where its header stands and what its words mean are all decided in Python.
///
/// The separator ' ' stands for any run of blanks, and '\n' makes each line one field. Comments and
/// rows of bare separators are passed over.
namespace chordwalk::tables {

struct Place {
  std::size_t offset = 0;
  std::size_t row = 1;  ///< As a spreadsheet counts: a line break within quotes starts no row.
};

struct Row {
  Place place;
  std::vector<std::string> fields;
};

/// At most `count` rows, and fewer if they are full of numbers.
std::vector<Row> first_rows(std::string_view text, char separator, std::size_t count);

/// No more rows of this width fit in the text.
std::size_t most_rows(std::string_view text, std::size_t width);

/// The cells of one column that are not numbers, from top to bottom, as indices into `distinct`.
struct Words {
  std::vector<std::string> distinct;
  std::vector<std::uint32_t> codes;
};

struct Body {
  std::vector<std::size_t> rows;  ///< The number of each.
  std::vector<Words> words;       ///< Of each column.
};

/// Reads from `start` to the end, and writes the cells to `numbers` row by row, with NaN for a
/// word. `as_words` has a flag for each column, which is set if even its numerals are words.
Body read_body(std::string_view text, Place start, char separator, char decimal_mark,
               std::span<const bool> as_words, std::span<double> numbers);

}  // namespace chordwalk::tables
