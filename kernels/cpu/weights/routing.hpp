// Groups the pairs of a row and one of its picks by their expert.
#pragma once

#include "common/checkpoint.hpp"
#include "cpu/core/team.hpp"

namespace rocd::impl::cpu {

// Pairs that have one expert, which may be -1.
struct RowBlock {
  int64_t expert = 0;
  Span slots{};
};

class Routing {
 public:
  // Blocks have at most `height` pairs.
  Routing(const rocd_matmul_quantized_problem& p, int64_t height, Team& team)
      : pairs_(p.m * p.picks), height_(height) {
    if (!p.experts.data) return;
    const int64_t buckets = p.weights.experts + 1;
    most_blocks_ = std::min(pairs_, pairs_ / height + buckets);
    order_ = team.shared().take<int64_t>(pairs_);
    blocks_ = team.shared().take<RowBlock>(most_blocks_);
    auto* ends = team.shared().take<int64_t>(buckets);
    team.run(1, 1, [&](int64_t) { sort(p, ends); });
  }

  // Some may turn out to be empty.
  int64_t blocks() const { return most_blocks_; }
  RowBlock block(int64_t index) const {
    return blocks_ ? blocks_[index] : RowBlock{0, Span{0, pairs_}.part(index, height_)};
  }
  // Counts row * picks + pick.
  int64_t pair(int64_t slot) const { return order_ ? order_[slot] : slot; }

 private:
  void sort(const rocd_matmul_quantized_problem& p, int64_t* next) const {
    const int64_t buckets = p.weights.experts + 1;
    const auto bucket_of = [&](int64_t pair) {
      return stored<int32_t>(p.experts, 0, pair / p.picks, pair % p.picks) + int64_t{1};
    };
    std::fill_n(next, buckets, 0);
    for (int64_t pair = 0; pair < pairs_; ++pair) ++next[bucket_of(pair)];

    std::fill_n(blocks_, most_blocks_, RowBlock{});
    RowBlock* block = blocks_;
    for (int64_t bucket = 0, first = 0; bucket < buckets; ++bucket) {
      const Span slots{first, first + std::exchange(next[bucket], first)};
      const int64_t height = even_part(slots.size(), height_, 1);
      for (int64_t i = 0; i * height < slots.size(); ++i)
        *block++ = {bucket - 1, slots.part(i, height)};
      first = slots.end;
    }
    for (int64_t pair = 0; pair < pairs_; ++pair) order_[next[bucket_of(pair)]++] = pair;
  }

  int64_t pairs_, height_;
  int64_t most_blocks_ = ceil_div(pairs_, height_);
  int64_t* order_ = nullptr;
  RowBlock* blocks_ = nullptr;
};

}  // namespace rocd::impl::cpu
