// The most that the machine can do: multiply-adds in registers, and memory out of cache.
#include <unistd.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <cstring>
#include <fstream>
#include <thread>

#include "array.hpp"
#include "hip_timer.hpp"

namespace rocd::bench {
namespace {

template <class T, int kBytes>
struct VectorOf {
  using Type [[gnu::vector_size(kBytes), gnu::aligned(1)]] = T;
};

// Enough independent sums to fill every unit's pipeline, and few enough to stay in 16 registers.
constexpr int kChains = 12;

// Both loops return a value that depends on all their work, so that the compiler keeps it.
template <class T, int kBytes>
[[gnu::always_inline]] inline double multiply_add(int64_t steps) {
  using Vector = typename VectorOf<T, kBytes>::Type;
  const Vector factor = Vector{} + T{1} / static_cast<T>(steps);
  Vector sums[kChains];
  for (int chain = 0; chain < kChains; ++chain) sums[chain] = Vector{} + static_cast<T>(chain);
  for (int64_t step = 0; step < steps; ++step) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  Vector total{};
  for (const Vector& sum : sums) total += sum;
  double result = 0;
  for (std::size_t lane = 0; lane < kBytes / sizeof(T); ++lane) result += total[lane];
  return result;
}

#ifdef __x86_64__
// As multiply_add, by the instruction that adds two products of bf16. Its latency is longer.
[[gnu::target("avx512f,avx512bf16")]] double add_pairs(int64_t steps) {
  const auto factor = reinterpret_cast<__m512bh>(_mm512_set1_epi16(static_cast<int16_t>(steps)));
  __m512 sums[2 * kChains];
  for (int chain = 0; chain < 2 * kChains; ++chain)
    sums[chain] = _mm512_set1_ps(static_cast<float>(chain));
  for (int64_t step = 0; step < steps; step += 2) {
#pragma GCC unroll 24
    for (__m512& sum : sums) sum = _mm512_dpbf16_ps(sum, factor, factor);
  }
  __m512 total{};
  for (const __m512& sum : sums) total += sum;
  return total[0];
}
#endif

// A core fetches faster from several streams than from one.
template <int kBytes>
[[gnu::always_inline]] inline double read(const char* memory, int64_t bytes) {
  using Vector = typename VectorOf<uint64_t, kBytes>::Type;
  constexpr int kStreams = 4;
  const int64_t part = bytes / kStreams;
  Vector total{};
  for (int64_t at = 0; at + kBytes <= part; at += kBytes) {
#pragma GCC unroll 4
    for (int stream = 0; stream < kStreams; ++stream)
      total ^= *reinterpret_cast<const Vector*>(memory + stream * part + at);
  }
  uint64_t result = 0;
  for (std::size_t lane = 0; lane < kBytes / sizeof result; ++lane) result ^= total[lane];
  return static_cast<double>(result);
}

struct Loops {
  int vector_bytes;
  double (*f32)(int64_t steps);
  double (*f64)(int64_t steps);
  double (*read)(const char* memory, int64_t bytes);
};

// NOLINTBEGIN(bugprone-macro-parentheses): an attribute takes none.
#define ROCD_LOOPS(bytes, attribute)                                           \
  Loops {                                                                      \
    bytes, [](int64_t n) attribute { return multiply_add<float, bytes>(n); },  \
        [](int64_t n) attribute { return multiply_add<double, bytes>(n); },    \
        [](const char* at, int64_t n) attribute { return read<bytes>(at, n); } \
  }
// NOLINTEND(bugprone-macro-parentheses)

Loops widest_loops([[maybe_unused]] const Target& target) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && !target.avx2)
    return ROCD_LOOPS(64, __attribute__((target("avx512f"))));
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return ROCD_LOOPS(32, __attribute__((target("avx2,fma"))));
#endif
  return ROCD_LOOPS(16, );
}

// Each of as many threads as the library has does a part. A call is long beside starting them.
class OnAllThreads : public Workload {
 public:
  const char* run() final {
    std::vector<std::jthread> others;
    for (int thread = 1; thread < threads_; ++thread)
      others.emplace_back([thread, this] { run_part(thread); });
    run_part(0);
    return "";
  }

 protected:
  explicit OnAllThreads(const Target& target) : threads_(target.cpu_threads) {}

  virtual void run_part(int thread) const = 0;

  int threads_;
};

class MultiplyAdd : public OnAllThreads {
 public:
  MultiplyAdd(const Target& target, Type type)
      : OnAllThreads(target), steps_(target.small ? 1 << 10 : 1 << 24) {
    const Loops loops = widest_loops(target);
    loop_ = type.bytes() == kF64.bytes() ? loops.f64 : loops.f32;
    int64_t lanes = loops.vector_bytes / std::max(type.bytes(), kF32.bytes());
#ifdef __x86_64__
    // On Intel's cores f32 is the faster.
    if (type.bytes() == kBf16.bytes() && !target.avx2 && __builtin_cpu_supports("avx512bf16") &&
        __builtin_cpu_is("amd")) {
      loop_ = add_pairs;
      lanes *= 2;
    }
#endif
    flops = static_cast<double>(2 * steps_ * kChains * lanes * threads_);
  }

 private:
  void run_part(int /*thread*/) const override { loop_(steps_); }

  int64_t steps_;
  double (*volatile loop_)(int64_t);  // Volatile, so that the call cannot be seen through.
};

class Read : public OnAllThreads {
 public:
  explicit Read(const Target& target)
      : OnAllThreads(target),
        part_(uncached_bytes(target) / threads_ / 256 * 256),
        memory_(target, kU8, {threads_, part_}),
        loop_(widest_loops(target).read) {
    bytes = static_cast<double>(memory_.bytes());
  }

 private:
  void run_part(int thread) const override { loop_(memory_.host<char>() + thread * part_, part_); }

  int64_t part_;
  Array memory_;
  double (*volatile loop_)(const char*, int64_t);
};

// In both copies, bytes read and bytes written count.
class Copy : public OnAllThreads {
 public:
  explicit Copy(const Target& target)
      : OnAllThreads(target),
        part_(uncached_bytes(target) / 2 / threads_),
        memory_(target, kU8, {threads_, 2, part_}) {
    bytes = static_cast<double>(memory_.bytes());
  }

 private:
  void run_part(int thread) const override {
    char* from = memory_.host<char>() + 2 * part_ * thread;
    std::memcpy(from + part_, from, part_);
  }

  int64_t part_;
  Array memory_;
};

class GpuCopy : public Workload {
 public:
  explicit GpuCopy(const Target& target)
      : target_(target),
        from_(target.context, target.device, uncached_bytes(target) / 2),
        to_(target.context, target.device, from_.bytes()) {
    bytes = static_cast<double>(2 * from_.bytes());
  }

  const char* run() override {
    rocd::check(rocd_copy(target_.context.get(), to_.data(), to_.device(), from_.data(),
                          from_.device(), from_.bytes(), target_.stream));
    return "HIP";
  }

  double time(int64_t calls) override { return target_.hip_timer->time(*this, calls); }

 private:
  const Target& target_;
  Buffer from_, to_;
};

}  // namespace

int64_t uncached_bytes(const Target& target) {
  constexpr int64_t kMiB = 1 << 20;
  if (target.small) return kMiB / 16;
  if (!target.is_cpu()) return 1024 * kMiB;  // MI300X has 256 MiB of cache.
  // sysconf gives the socket's cache, but on an EPYC a thread reaches only its own die's.
  int64_t cache = sysconf(_SC_LEVEL3_CACHE_SIZE);
  std::ifstream size_of_one("/sys/devices/system/cpu/cpu0/cache/index3/size");
  if (int64_t kib = 0; size_of_one >> kib) cache = std::min(cache, kib * 1024 * target.cpu_threads);
  return std::clamp(4 * cache, 256 * kMiB, 1024 * kMiB);
}

std::string arithmetic_limit(const Type& type) {
  const std::string name = type.name;
  return "limit/fma/" + (name == "f16" ? "f32" : name);
}

void add_limits(Cases& cases, const Target& target) {
  if (!target.is_cpu()) {
    cases.push_back(
        {"limit/copy", [&] { return std::make_unique<GpuCopy>(target); }, Metric::kBytes});
    return;
  }
  for (const Type& type : {kF32, kF64, kBf16}) {
    cases.push_back({std::string("limit/fma/") + type.name,
                     [&target, type] { return std::make_unique<MultiplyAdd>(target, type); }});
  }
  cases.push_back({"limit/read", [&] { return std::make_unique<Read>(target); }, Metric::kBytes});
  cases.push_back({"limit/copy", [&] { return std::make_unique<Copy>(target); }, Metric::kBytes});
}

}  // namespace rocd::bench
