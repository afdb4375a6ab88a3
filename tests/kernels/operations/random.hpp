#pragma once

#include <cstdint>
#include <initializer_list>

namespace rocd::suite {

/// SplitMix64. The standard distributions differ between libraries, and a seed must name one call.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  /// Both ends included.
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(next() % static_cast<uint64_t>(high - low + 1));
  }

  bool one_in(int64_t n) { return between(1, n) == 1; }

  /// In [0, 1).
  double fraction() { return static_cast<double>(next() >> 11) * 0x1p-53; }

  /// Mean 0, variance 1.
  double value() {
    const double first = fraction();
    return (first - fraction()) * 2.449489742783178;
  }

  template <class T>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[between(0, static_cast<int64_t>(choices.size()) - 1)];
  }

  /// From 1 to `most`, favouring the tiny and the edges of tiles.
  int64_t size(int64_t most) {
    int64_t drawn = between(1, most);
    if (one_in(5)) drawn = between(1, 8);
    if (one_in(4)) {
      drawn = int64_t{1} << between(3, 8);
      drawn += between(-1, 1);
    }
    return drawn <= most ? drawn : between(1, most);
  }

 private:
  uint64_t next() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
  }

  uint64_t state_;
};

}  // namespace rocd::suite
