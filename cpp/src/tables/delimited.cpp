#include "tables/delimited.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <system_error>
#include <unordered_map>

#include "chordwalk/error.hpp"

namespace chordwalk::tables {
namespace {

constexpr std::string_view kBlanks = " \t";
constexpr double kWord = std::numeric_limits<double>::quiet_NaN();
// A row with so many digits is no title, and so many of them show a layout as well as more would.
constexpr std::ptrdiff_t kManyDigits = 100;
constexpr std::size_t kEnoughRows = 12;

bool ends_line(char letter) { return letter == '\n' || letter == '\r'; }
bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// Whether the line with which `rest` starts is a comment, a Markdown fence or bare separators.
bool holds_nothing(std::string_view rest) {
  if (rest.starts_with("# ") || rest.starts_with("##") || rest.starts_with("```")) return true;
  if (rest.starts_with('#')) rest.remove_prefix(1);
  while (!rest.empty() && !ends_line(rest.front())) {
    const char next = rest.front();
    const bool bare = next == ' ' || next == '\t' || next == ',' || next == ';' || next == '|';
    if (!bare && !rest.starts_with("\"\"")) return false;
    rest.remove_prefix(bare ? 1 : 2);
  }
  return true;
}

/// The decimal mark and the point change places.
char with_point(char letter, char decimal_mark) {
  if (letter == decimal_mark) return '.';
  return letter == '.' ? decimal_mark : letter;
}

/// The number that the whole field spells, or NaN. The field is changed.
double spelled_number(std::string& field, char decimal_mark) {
  const std::size_t first = field.find_first_not_of(kBlanks);
  if (first == std::string::npos) return kWord;
  for (char& letter : field) letter = with_point(letter, decimal_mark);
  const char* begin = field.data() + first;
  const char* end = field.data() + field.find_last_not_of(kBlanks) + 1;
  if (begin[0] == '+' && begin[1] != '-') ++begin;
  double value = 0;
  const auto [stop, error] = std::from_chars(begin, end, value);
  return error == std::errc() && stop == end ? value : kWord;
}

class Cursor {
 public:
  Cursor(std::string_view text, Place start, char separator)
      : text_(text), at_(start.offset), row_(start.row - 1), separator_(separator) {
    require(at_ <= text.size(), "the start lies past the end of the text");
  }

  [[nodiscard]] Place place() const { return {at_, row_}; }
  [[nodiscard]] bool in_row() const { return in_row_; }

  /// Moves to the next row that holds something, if there is one.
  bool next_row() {
    for (++row_; at_ < text_.size(); ++row_) {
      if (!holds_nothing(text_.substr(at_))) return in_row_ = true;
      while (!ends_line(peek())) ++at_;
      leave_line();
    }
    return false;
  }

  /// Takes the field if it is a bare number. If not, stays and gives NaN.
  double plain_number(char decimal_mark) {
    if (decimal_mark == separator_) return kWord;
    skip_blanks();
    std::string_view rest = text_.substr(at_);
    if (decimal_mark != '.') {
      const std::size_t size = rest.copy(pointed_.data(), pointed_.size());
      for (char& letter : pointed_) letter = with_point(letter, decimal_mark);
      rest = {pointed_.data(), size};
    }
    double value = 0;
    const auto [stop, error] = std::from_chars(rest.data(), rest.data() + rest.size(), value);
    const std::size_t end = at_ + static_cast<std::size_t>(stop - rest.data());
    if (error != std::errc() || std::isnan(value) || !ends_field(end)) return kWord;
    leave_field(end);
    return value;
  }

  /// Takes the field, without its quotes.
  void take(std::string& field) {
    field.clear();
    skip_blanks();
    if (separator_ != '\n' && peek() == '"') take_quoted(field);
    std::size_t end = at_;
    while (!ends_field(end)) ++end;
    field += text_.substr(at_, end - at_);
    leave_field(end);
  }

 private:
  [[nodiscard]] char peek() const { return at_ < text_.size() ? text_[at_] : '\n'; }

  [[nodiscard]] bool ends_field(std::size_t at) const {
    return at >= text_.size() || text_[at] == separator_ || ends_line(text_[at]) ||
           (separator_ == ' ' && text_[at] == '\t');
  }

  void skip_blanks() {
    while (peek() == ' ' || (separator_ == ' ' && peek() == '\t')) ++at_;
  }

  void leave_field(std::size_t end) {
    at_ = end;
    if (separator_ == ' ') skip_blanks();
    in_row_ = !ends_line(peek());
    if (!in_row_) leave_line();
    if (in_row_ && separator_ != ' ') ++at_;
  }

  void leave_line() {
    at_ = std::min(at_ + (text_.substr(at_).starts_with("\r\n") ? 2 : 1), text_.size());
  }

  void take_quoted(std::string& field) {
    while (true) {
      const std::size_t close = text_.find('"', ++at_);
      require(close != std::string_view::npos, "row ", row_,
              ": a quote is never closed. Close it, or remove it.");
      field += text_.substr(at_, close - at_);
      at_ = close + 1;
      if (peek() != '"') return;
      field += '"';  // Two quotes stand for one.
    }
  }

  std::string_view text_;
  std::size_t at_;
  std::size_t row_;
  char separator_;
  bool in_row_ = false;
  std::array<char, 32> pointed_{};  // The text ahead, as from_chars can read it.
};

}  // namespace

std::vector<Row> first_rows(std::string_view text, char separator, std::size_t count) {
  std::vector<Row> rows;
  std::size_t numeric = 0;
  for (Cursor cursor(text, {}, separator); rows.size() < count && cursor.next_row();) {
    Row& row = rows.emplace_back(Row{cursor.place(), {}});
    while (cursor.in_row()) cursor.take(row.fields.emplace_back());
    const auto line = text.substr(row.place.offset, cursor.place().offset - row.place.offset);
    if (std::ranges::count_if(line, is_digit) >= kManyDigits) ++numeric;
    if (numeric >= kEnoughRows && 3 * numeric >= 2 * rows.size()) break;
  }
  return rows;
}

std::size_t most_rows(std::string_view text, std::size_t width) {
  require(width > 0, "a table needs a column");
  std::size_t lines = 1;
  for (const char end : {'\n', '\r'}) {
    for (std::size_t at = 0; (at = text.find(end, at)) != std::string_view::npos; ++at) {
      if (!text.substr(at).starts_with("\r\n")) ++lines;
    }
  }
  return std::min(lines, text.size() / width + 1);
}

Body read_body(std::string_view text, Place start, char separator, char decimal_mark,
               std::span<const bool> as_words, std::span<double> numbers) {
  const std::size_t width = as_words.size();
  Body body{{}, std::vector<Words>(width)};
  std::vector<std::unordered_map<std::string, std::uint32_t>> codes(width);
  std::string field, scratch;
  Cursor cursor(text, start, separator);

  const auto cell = [&](std::size_t column) {
    const bool numeric = !as_words[column];
    double value = numeric ? cursor.plain_number(decimal_mark) : kWord;
    if (!std::isnan(value)) return value;
    cursor.take(field);
    scratch = field;
    if (numeric) value = spelled_number(scratch, decimal_mark);
    if (!std::isnan(value)) return value;
    Words& words = body.words[column];
    const auto [found, fresh] = codes[column].try_emplace(field, words.distinct.size());
    if (fresh) words.distinct.push_back(field);
    words.codes.push_back(found->second);
    return kWord;
  };

  for (; cursor.next_row(); numbers = numbers.subspan(width)) {
    require(numbers.size() >= width, "the table has more rows than there is room for");
    body.rows.push_back(cursor.place().row);
    std::size_t count = 0;
    for (; count < width && cursor.in_row(); ++count) numbers[count] = cell(count);
    for (; cursor.in_row(); ++count) cursor.take(field);
    require(count == width, "row ", body.rows.back(), ": there are ", count,
            " fields, and other rows have ", width,
            ". Repair or remove the row; the file may have been cut short.");
  }
  return body;
}

}  // namespace chordwalk::tables
