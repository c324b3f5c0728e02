// Reads paths from standard input, hands each file to a C++ reader, and prints 1 if it was read.

#include <sys/time.h>

#include <chordwalk/embedding/preparation.hpp>
#include <chordwalk/error.hpp>
#include <iostream>
#include <memory>

#include "embedding/record.hpp"
#include "tables/delimited.hpp"

namespace {

bool read_table(const std::string& bytes) {
  // A copy with no spare byte at its end, so that the sanitizer sees any step past it.
  const std::vector<char> exact(bytes.begin(), bytes.end());
  const std::string_view text(exact.data(), exact.size());
  bool read = false;
  for (const char separator : std::string_view(",;\t \n")) {
    try {
      for (const auto& row : chordwalk::tables::first_rows(text, separator, 4)) {
        const std::size_t width = row.fields.size();
        const auto as_words = std::make_unique<bool[]>(width);
        as_words[0] = row.place.row % 2 == 0;
        std::vector<double> numbers(width * chordwalk::tables::most_rows(text, width));
        chordwalk::tables::read_body(text, row.place, separator, separator == ';' ? ',' : '.',
                                     {as_words.get(), width}, numbers);
        read = read || width > 1;
      }
    } catch (const chordwalk::Error& error) {
      if (std::string_view(error.what()).find("room") != std::string_view::npos) throw;
    }
  }
  return read;
}

bool read_preparation(const std::string& path) {
  try {
    auto sampler = chordwalk::Preparation(path).sampler();
    // A file may rightly ask for any number of moves a draw. The signal ends the process.
    const itimerval patience{{}, {0, 50'000}};
    setitimer(ITIMER_VIRTUAL, &patience, nullptr);
    sampler.run(2, [](const chordwalk::Draw&) {});
    return true;
  } catch (const chordwalk::Error&) {
    return false;
  }
}

}  // namespace

int main() {
  for (std::string path; std::getline(std::cin, path);) {
    const itimerval hang{{}, {10, 0}};
    setitimer(ITIMER_PROF, &hang, nullptr);
    const bool read = path.ends_with(".chordwalk") ? read_preparation(path)
                                                   : read_table(chordwalk::read_file(path));
    const itimerval off{};
    setitimer(ITIMER_VIRTUAL, &off, nullptr);
    std::cout << read << std::endl;
  }
}
