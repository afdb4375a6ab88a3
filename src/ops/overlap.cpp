#include "ops/overlap.hpp"

#include <algorithm>
#include <numeric>

#include "common/arithmetic.hpp"

namespace rocd::impl {
namespace {

/// Asks whether sum(step[i] * x[i]) can equal a target, with each x[i] in [0, most[i]].
class BoundedSum {
 public:
  void add(int64_t step, int64_t most) {
    if (step == 0 || most == 0) return;
    int at = 0;
    while (at < count_ && terms_[at].step > step) ++at;
    if (at == count_ || terms_[at].step != step) {
      for (int i = count_; i > at; --i) terms_[i] = terms_[i - 1];
      terms_[at] = {step, 0};
      ++count_;
    }
    terms_[at].most += most;
  }

  bool can_reach(int64_t target) {
    for (int i = count_ - 1; i >= 0; --i) {
      reach_[i] = reach_[i + 1] + terms_[i].step * terms_[i].most;
      divisor_[i] = std::gcd(divisor_[i + 1], terms_[i].step);
    }
    return search(0, target);
  }

 private:
  struct Term {
    int64_t step, most;
  };
  static constexpr int kMaxTerms = 2 * ROCD_MAX_RANK + 1;

  // With the largest step first, ordinary layouts leave two or three choices at each level.
  bool search(int level, int64_t target) {
    if (target < 0 || target > reach_[level]) return false;
    if (level == count_ || --budget_ < 0) return true;
    if (target % divisor_[level] != 0) return false;
    const auto [step, most] = terms_[level];
    const int64_t lowest = ceil_div(std::max<int64_t>(target - reach_[level + 1], 0), step);
    for (int64_t x = std::min(most, target / step); x >= lowest; --x) {
      if (search(level + 1, target - x * step)) return true;
    }
    return false;
  }

  Term terms_[kMaxTerms] = {};
  int64_t reach_[kMaxTerms + 1] = {};
  int64_t divisor_[kMaxTerms + 1] = {};
  int count_ = 0;
  int budget_ = 100'000;
};

/// True if each stride steps past all that the smaller ones reach, as in any permuted or sliced
/// dense tensor.
bool strides_nest(const Operand& tensor) {
  for (int d = 0; d < tensor.rank; ++d) {
    if (tensor.shape[d] == 1) continue;
    int64_t inner_reach = 0;
    for (int e = 0; e < tensor.rank; ++e) {
      const bool inner = e != d && tensor.stride[e] <= tensor.stride[d];
      inner_reach += inner ? tensor.stride[e] * (tensor.shape[e] - 1) : 0;
    }
    if (tensor.stride[d] <= inner_reach) return false;
  }
  return true;
}

}  // namespace

bool overlaps_itself(const Operand& tensor) {
  if (tensor.count <= 1 || strides_nest(tensor)) return false;
  // Two indices collide if they first differ in dimension d, and the later ones make up for it.
  for (int d = 0; d < tensor.rank; ++d) {
    if (tensor.shape[d] == 1) continue;
    BoundedSum sum;
    sum.add(tensor.stride[d], tensor.shape[d] - 2);
    int64_t target = -tensor.stride[d];
    for (int e = d + 1; e < tensor.rank; ++e) {
      sum.add(tensor.stride[e], 2 * (tensor.shape[e] - 1));
      target += tensor.stride[e] * (tensor.shape[e] - 1);
    }
    if (sum.can_reach(target)) return true;
  }
  return false;
}

bool elements_overlap(const Operand& a, const Operand& b) {
  if (a.count == 0 || b.count == 0) return false;
  // Walk up from a's first byte and down from b's last, and see whether the two can meet.
  BoundedSum sum;
  for (const Operand* tensor : {&a, &b}) {
    for (int d = 0; d < tensor->rank; ++d) {
      sum.add(tensor->stride[d] * tensor->element_bytes(), tensor->shape[d] - 1);
    }
    sum.add(1, tensor->element_bytes() - 1);
  }
  const uintptr_t last_of_b = reinterpret_cast<uintptr_t>(b.data) + b.span_bytes - 1;
  return sum.can_reach(static_cast<int64_t>(last_of_b - reinterpret_cast<uintptr_t>(a.data)));
}

}  // namespace rocd::impl
