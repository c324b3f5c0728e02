#pragma once

namespace chordwalk {

/// The builds of the vectorised loops, narrowest first. All give the same results, bit for bit.
enum class InstructionSet { baseline, avx2, avx512 };

/// The widest set that this processor has. The environment variable CHORDWALK_INSTRUCTION_SET
/// (baseline, avx2 or avx512), read once, can lower it.
InstructionSet instruction_set();

}  // namespace chordwalk
