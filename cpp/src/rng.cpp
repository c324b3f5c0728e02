#include "chordwalk/rng.hpp"

#include <cmath>

#include "chordwalk/detail/elementary.hpp"
#include "chordwalk/error.hpp"

namespace chordwalk {
namespace {

/// The SplitMix64 generator, which spreads a counter over all 64 bits.
std::uint64_t split_mix(std::uint64_t& counter) {
  std::uint64_t z = counter += 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

/// Layers of equal area under exp(-x^2 / 2) (Marsaglia and Tsang). Layer 0 holds the tail.
struct Ziggurat {
  static constexpr std::size_t kLayers = 256;
  static constexpr double kTail = 3.6541528853610088;
  static constexpr double kArea = 0.004928673233974655;

  std::array<double, kLayers + 1> edge{};
  std::array<double, kLayers + 1> height{};

  Ziggurat() {
    edge[1] = kTail;
    height[1] = detail::exp(-kTail * kTail / 2);
    edge[0] = kArea / height[1];
    for (std::size_t i = 2; i < kLayers; ++i) {
      height[i] = height[i - 1] + kArea / edge[i - 1];
      edge[i] = std::sqrt(-2 * detail::log(height[i]));
    }
    height[kLayers] = 1;
  }
};

}  // namespace

Rng::Rng(std::uint64_t seed, Stream stream) {
  std::uint64_t counter = split_mix(seed) ^ stream.index;
  counter = split_mix(counter);
  for (auto& word : state_) word = split_mix(counter);
}

Rng::Rng(const State& state) : state_(state) {
  require(state != State{}, "a random stream's state cannot be all zeros");
}

double Rng::exponential() { return -detail::log(uniform()); }

double Rng::normal() {
  static const Ziggurat layers;
  for (;;) {
    const std::uint64_t bits = (*this)();
    const std::size_t layer = bits % Ziggurat::kLayers;
    const double x =
        static_cast<double>(static_cast<std::int64_t>(bits) >> 11) * 0x1p-52 * layers.edge[layer];
    if (std::abs(x) < layers.edge[layer + 1]) return x;
    if (layer == 0) {
      double excess = 0;
      do {
        excess = exponential() / Ziggurat::kTail;
      } while (excess * excess > 2 * exponential());
      return std::copysign(Ziggurat::kTail + excess, x);
    }
    const double low = layers.height[layer];
    if (low + uniform() * (layers.height[layer + 1] - low) < detail::exp(-x * x / 2)) return x;
  }
}

}  // namespace chordwalk
