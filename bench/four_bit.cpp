#include <unistd.h>

#include <cmath>
#include <cstring>
#include <thread>

#include "../kernels/common/codebooks.hpp"
#include "array.hpp"

namespace rocd::bench {
namespace {

constexpr int64_t kSide = 4096;
constexpr int64_t kValues = kSide * kSide;
constexpr int64_t kBlocksize = 64;

// Enough that a pass over it leaves nothing useful in the last-level cache.
int64_t uncached_bytes() {
  constexpr int64_t kMiB = 1 << 20;
  return std::clamp<int64_t>(4 * sysconf(_SC_LEVEL3_CACHE_SIZE), 256 * kMiB, 1024 * kMiB);
}

// Some NF4 matrices, one after another.
class Matrices {
 public:
  Matrices(const Target& target, int64_t count)
      : count_(count),
        packed_(target, kU8, {count * kValues / 2}),
        absmax_(target, kF32, {count * kValues / kBlocksize}) {}

  int64_t count() const { return count_; }
  double bytes_each() const {
    return (packed_.bytes() + absmax_.bytes()) / static_cast<double>(count_);
  }
  Quantized matrix(int64_t index) const {
    return {ROCD_FORMAT_NF4, kBlocksize, packed_.part(index * kValues / 2, {kValues / 2}),
            absmax_.part(index * kValues / kBlocksize, {kValues / kBlocksize})};
  }

  void download() const {
    packed_.download();
    absmax_.download();
  }
  double scale(int64_t index) const { return absmax_[index / kBlocksize]; }
  double value(int64_t index) const {
    const uint8_t pair = packed_.host<uint8_t>()[index / 2];
    return codebooks::kNf4Values[index % 2 == 0 ? pair >> 4 : pair & 15] * scale(index);
  }

 private:
  int64_t count_;
  Array packed_, absmax_;
};

class Conversion : public Workload {
 public:
  explicit Conversion(const Target& target)
      : target_(target), weights_(target, 1), values_(target, kBf16, {kSide, kSide}) {
    bytes = weights_.bytes_each() + values_.bytes();
  }

 protected:
  const Target& target_;
  Matrices weights_;
  Array values_;
};

class Quantize : public Conversion {
 public:
  using Conversion::Conversion;

  const char* run() override {
    return target_.run(Quantize4bit{values_.tensor(), weights_.matrix(0)});
  }

  void check() override {
    weights_.download();
    for (const int64_t index : spots(kValues)) {
      double absmax = 0;
      for (int64_t i = 0; i < kBlocksize; ++i)
        absmax = std::max(absmax, std::abs(values_[index - index % kBlocksize + i]));
      double nearest = absmax;
      for (const float code : codebooks::kNf4Values)
        nearest = std::min(nearest, std::abs(code * absmax - values_[index]));
      if (weights_.scale(index) != absmax ||
          std::abs(weights_.value(index) - values_[index]) > nearest + 1e-6) {
        throw std::runtime_error("wrong result: element " + std::to_string(index) +
                                 " lacks its block's scale or its nearest code");
      }
    }
  }
};

class Dequantize : public Conversion {
 public:
  using Conversion::Conversion;

  const char* run() override {
    return target_.run(Dequantize4bit{weights_.matrix(0), values_.tensor()});
  }

  void check() override {
    values_.download();
    for (const int64_t index : spots(kValues)) {
      Expected expected;
      expected.add(weights_.value(index));
      expected.compare(values_, index);
    }
  }
};

// Each iteration takes the next of the matrices.
class Matmul : public Workload {
 public:
  Matmul(const Target& target, int64_t rows, int64_t matrices)
      : target_(target),
        weights_(target, matrices),
        x_(target, kBf16, {rows, kSide}),
        out_(target, kBf16, {rows, kSide}) {
    flops = static_cast<double>(2 * rows * kValues);
    if (rows == 1) bytes = weights_.bytes_each();
  }

  const char* run() override {
    current_ = (current_ + 1) % weights_.count();
    return target_.run(
        Matmul4bit{.x = x_.tensor(), .weights = weights_.matrix(current_), .out = out_.tensor()});
  }

  void check() override {
    out_.download();
    for (const int64_t index : spots(out_.size())) {
      const int64_t column = index % kSide;
      Expected expected;
      for (int64_t k = 0; k < kSide; ++k) {
        expected.add(x_[index - column + k] *
                     weights_.value(current_ * kValues + column * kSide + k));
      }
      expected.compare(out_, index);
    }
  }

 private:
  const Target& target_;
  Matrices weights_;
  Array x_, out_;
  int64_t current_ = 0;
};

// The yardstick for whatever is bound by memory, on as many threads. Bytes read and written both
// count.
class Copy : public Workload {
 public:
  explicit Copy(const Target& target)
      : threads_(target.cpu_threads),
        from_(target, kU8, {uncached_bytes() / 2}),
        to_(target, kU8, {from_.size()}) {
    bytes = from_.bytes() + to_.bytes();
  }

  const char* run() override {
    std::vector<std::thread> threads;
    threads.reserve(threads_);
    for (int t = 0; t < threads_; ++t) {
      const int64_t begin = from_.size() * t / threads_;
      const int64_t end = from_.size() * (t + 1) / threads_;
      threads.emplace_back([=, this] {
        std::memcpy(to_.host<char>() + begin, from_.host<char>() + begin, end - begin);
      });
    }
    for (std::thread& thread : threads) thread.join();
    return "libc";
  }

 private:
  int threads_;
  Array from_, to_;
};

}  // namespace

void add_four_bit(Cases& cases, const Target& target) {
  const auto matmul = [&](int64_t rows, int64_t matrices) {
    return [&target, rows, matrices] { return std::make_unique<Matmul>(target, rows, matrices); };
  };
  cases.push_back({"nf4/quantize", [&] { return std::make_unique<Quantize>(target); },
                   Metric::kBytes, "memcpy"});
  cases.push_back({"nf4/dequantize", [&] { return std::make_unique<Dequantize>(target); },
                   Metric::kBytes, "memcpy"});
  cases.push_back({"nf4/matmul/1", matmul(1, 1), Metric::kBytes, "memcpy", true});
  cases.push_back({"nf4/matmul/uncached", matmul(1, uncached_bytes() / (kValues / 2)),
                   Metric::kBytes, "memcpy"});
  cases.push_back({"nf4/matmul/16", matmul(16, 1), Metric::kFlops, "gemm/skinny/bf16"});
  cases.push_back({"nf4/matmul/512", matmul(512, 1), Metric::kFlops, "gemm/2048/bf16"});
  if (target.is_cpu()) {
    cases.push_back({.name = "memcpy",
                     .make = [&] { return std::make_unique<Copy>(target); },
                     .metric = Metric::kBytes,
                     .own_threads = true});
  }
}

}  // namespace rocd::bench
