// replay PREPARATION DRAWS TABLE [SEED]: writes the draws of an exported preparation.

#include <chordwalk/embedding/draw_writer.hpp>
#include <chordwalk/embedding/preparation.hpp>
#include <iostream>

int main(int count, char** arguments) {
  try {
    const chordwalk::Preparation prepared(arguments[1]);
    auto sampler = count > 4 ? prepared.sampler(std::stoul(arguments[4])) : prepared.sampler();
    chordwalk::DrawWriter table(arguments[3], sampler.names());
    sampler.run(std::stoul(arguments[2]), [&](const chordwalk::Draw& draw) { table.write(draw); });
    table.flush();
  } catch (const chordwalk::Error& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
