#include "dispatch/tuning/result.hpp"

#include <algorithm>
#include <cmath>

namespace rocd::impl {
namespace {

/// Smaller gains come and go with the placement of memory, which stays put during a tuning run.
constexpr double kSmallestGain = 0.03;

bool clearly_beats(const Contender& challenger, const Contender& holder) {
  return challenger.high_ns < holder.low_ns &&
         static_cast<double>(challenger.median_ns) <
             (1 - kSmallestGain) * static_cast<double>(holder.median_ns);
}

}  // namespace

void Contender::summarize(std::vector<double> seconds) {
  std::ranges::sort(seconds);
  const auto nanoseconds = [&](std::size_t index) { return std::llround(seconds[index] * 1e9); };
  const std::size_t count = seconds.size();
  samples = static_cast<int32_t>(count);
  low_ns = nanoseconds(count / 4);
  median_ns = nanoseconds(count / 2);
  high_ns = nanoseconds(count - 1 - count / 4);
}

std::string Contender::label() const {
  return variant == 0 ? provider : text("{} ({})", provider, variant_name);
}

uint32_t pick_winner(const std::vector<Contender>& contenders) {
  const auto is_timed = [](const Contender& contender) { return contender.samples > 0; };
  const auto by_default = std::ranges::find_if(contenders, is_timed);
  auto best = by_default;
  for (auto other = by_default; other != contenders.end(); ++other) {
    const bool qualifies = is_timed(*other) && clearly_beats(*other, *by_default);
    if (qualifies && other->median_ns < best->median_ns) best = other;
  }
  return static_cast<uint32_t>(best - contenders.begin());
}

}  // namespace rocd::impl
