#include <cmath>
#include <numeric>

#include "array.hpp"

namespace rocd::bench {
namespace {

constexpr int64_t kDim = 128;
constexpr int64_t kHeadsK = 8;

struct Shape {
  int64_t heads_q, queries, keys;
  bool causal;
  int64_t page_size;  // 0: dense.
};

constexpr Shape kPrefill{8, 2048, 2048, true, 0};
constexpr Shape kDecode{32, 1, 8192, false, 0};
constexpr Shape kPagedDecode{32, 1, 8192, false, 16};

class Forward : public Workload {
 public:
  Forward(const Target& target, Type type, Shape shape)
      : target_(target),
        shape_(shape),
        page_rows_(shape.page_size ? shape.page_size : shape.keys),
        pages_(shape.keys / page_rows_),
        q_(target, type, {1, shape.heads_q, shape.queries, kDim}),
        k_(target, type, {pages_, kHeadsK, page_rows_, kDim}),
        v_(target, type, {pages_, kHeadsK, page_rows_, kDim}),
        out_(target, type, q_.tensor().shape()),
        table_(target, kI32, {1, pages_}),
        length_(target, kI32, {1}),
        call_{.q = q_.tensor(),
              .k = k_.tensor(),
              .v = v_.tensor(),
              .out = out_.tensor(),
              .causal = shape.causal ? ROCD_CAUSAL_TOP_LEFT : ROCD_CAUSAL_NONE} {
    // An odd multiple, modulo a power of two, scatters the pages and uses each once.
    for (int64_t page = 0; page < pages_; ++page)
      table_.host<int32_t>()[page] = static_cast<int32_t>(page * 197 % pages_);
    *length_.host<int32_t>() = static_cast<int32_t>(shape.keys);
    table_.upload();
    length_.upload();
    if (shape.page_size) {
      call_.block_table = table_.tensor();
      call_.seqlens_k = length_.tensor();
    }
    const int64_t pairs =
        shape.causal ? shape.keys * (shape.keys + 1) / 2 : shape.queries * shape.keys;
    flops = static_cast<double>(4 * shape.heads_q * pairs * kDim);
    if (!shape.causal) bytes = k_.bytes() + v_.bytes();
  }

  const char* run() override { return target_.run(call_); }

  void check() override {
    out_.download();
    for (const int64_t index : spots(out_.size())) {
      const int64_t row = index / kDim;
      const std::vector<double> weights = softmax(row);
      Expected expected;
      for (int64_t key = 0; key < std::ssize(weights); ++key) {
        expected.add(weights[key] * v_[start_of(row, key) + index % kDim]);
      }
      expected.compare(out_, index);
    }
  }

 protected:
  // Where a key of this row of q begins in k and v.
  int64_t start_of(int64_t row, int64_t key) const {
    const int64_t head = row / shape_.queries / (shape_.heads_q / kHeadsK);
    const int64_t page = table_.host<int32_t>()[key / page_rows_];
    return ((page * kHeadsK + head) * page_rows_ + key % page_rows_) * kDim;
  }

  std::vector<double> softmax(int64_t row) const {
    std::vector<double> weights(shape_.causal ? row % shape_.queries + 1 : shape_.keys);
    for (int64_t key = 0; key < std::ssize(weights); ++key) {
      const int64_t start = start_of(row, key);
      double score = 0;
      for (int64_t d = 0; d < kDim; ++d) score += q_[row * kDim + d] * k_[start + d];
      weights[key] = std::exp(score / std::sqrt(kDim));
    }
    const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (double& weight : weights) weight /= sum;
    return weights;
  }

  const Target& target_;
  Shape shape_;
  int64_t page_rows_, pages_;
  Array q_, k_, v_, out_, table_, length_;
  Attention call_;
};

class Backward : public Forward {
 public:
  Backward(const Target& target, Type type)
      : Forward(target, type, kPrefill),
        lse_(target, kF32, {1, kPrefill.heads_q, kPrefill.queries}),
        dout_(target, type, q_.tensor().shape()),
        dq_(target, type, q_.tensor().shape()),
        dk_(target, type, k_.tensor().shape()),
        dv_(target, type, v_.tensor().shape()) {
    call_.lse = lse_.tensor();
    target.run(call_);
    flops *= 2.5;  // Five products, to forward's two.
  }

  const char* run() override {
    return target_.run(
        AttentionBackward{call_, dout_.tensor(), dq_.tensor(), dk_.tensor(), dv_.tensor()});
  }

  // Only the last query sees the last key, which makes that key's gradient a single term.
  void check() override {
    dv_.download();
    const int64_t last = dv_.size() / kDim - 1;
    const double weight = softmax(last).back();
    for (const int64_t d : spots(kDim)) {
      Expected expected;
      expected.add(weight * dout_[last * kDim + d]);
      expected.compare(dv_, last * kDim + d);
    }
  }

 private:
  Array lse_, dout_, dq_, dk_, dv_;
};

}  // namespace

void add_attention(Cases& cases, const Target& target) {
  for (const Type& type : {kF32, kF16, kBf16}) {
    const std::string name = type.name;
    const auto forward = [&](Shape shape) {
      return [&target, type, shape] { return std::make_unique<Forward>(target, type, shape); };
    };
    cases.push_back(
        {"prefill/" + name, forward(kPrefill), Metric::kFlops, "gemm/1024/" + name, name == "f32"});
    cases.push_back({"backward/" + name,
                     [&target, type] { return std::make_unique<Backward>(target, type); },
                     Metric::kFlops, "gemm/1024/" + name});
    cases.push_back(
        {"decode/dense/" + name, forward(kDecode), Metric::kBytes, "memcpy", name == "bf16"});
    cases.push_back(
        {"decode/paged/" + name, forward(kPagedDecode), Metric::kBytes, "decode/dense/" + name});
  }
}

}  // namespace rocd::bench
