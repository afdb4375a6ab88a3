// Counts the tasks and the scratch of real models' calls on hosts of up to 192 threads. The tasks
// are not run. Each has at least one work item, except in backward, whose steps may have fewer.
#include <sys/mman.h>

#include <iostream>

#include "kernels/cpu/cpu_kernels.hpp"
#include "support/text.hpp"

namespace rocd::suite {
namespace {

constexpr int32_t kThreadCounts[] = {8, 32, 96, 192};
constexpr double kMegabyte = 1e6;

class cpu_many_threads : public cpu_kernels {
 protected:
  ~cpu_many_threads() override {
    for (const auto& [data, bytes] : mappings_) munmap(data, bytes);
  }

  Tensor zeros(rocd_dtype dtype, const Dims& shape) {
    uint64_t bytes = dtype.bits / 8;
    for (int32_t i = 0; i < shape.size(); ++i) bytes *= shape[i];
    return {untouched(bytes), dtype, shape};
  }

  Attention attention(int64_t batch, int64_t queries, int64_t keys) {
    const Dims rows{batch, 32, queries, 128}, cache{batch, 8, keys, 128};
    return {.q = zeros(bf16, rows),
            .k = zeros(bf16, cache),
            .v = zeros(bf16, cache),
            .out = zeros(bf16, rows),
            .lse = zeros(f32, {batch, 32, queries}),
            .causal = ROCD_CAUSAL_BOTTOM_RIGHT};
  }

  // A call too short to repay waking more threads has `enough` of them.
  template <class Call>
  void expect_shared_out(const char* name, const Call& call, int32_t enough = 192,
                         double shared_megabytes = 0) {
    std::string row = impl::text("| {} |", name);
    for (const int32_t threads : kThreadCounts) {
      int32_t tasks = 1;
      const Context context(rocd_context_options{});
      check(rocd_set_parallel_for(context.get(), count_tasks, &tasks, threads));
      CallOptions options = kBuiltin;
      options.workspace_bytes = context.prepare(call, options).workspace_bytes;
      options.workspace = untouched(options.workspace_bytes);
      context.run(call, options);
      const double megabytes = static_cast<double>(options.workspace_bytes) / kMegabyte;
      EXPECT_GE(tasks, std::min(threads, enough) * 7 / 8) << name << " on " << threads;
      EXPECT_LE(megabytes, shared_megabytes + 3.0 * tasks) << name << " on " << threads;
      row += impl::text(" {}, {} MB |", tasks, std::lround(megabytes));
    }
    std::cout << row << '\n';
  }

 private:
  static void count_tasks(void* most, int32_t count, rocd_task_fn /*task*/, void* /*argument*/) {
    *static_cast<int32_t*>(most) = std::max(*static_cast<int32_t*>(most), count);
  }

  void* untouched(uint64_t bytes) {
    void* data = mmap(nullptr, bytes + 1, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (data == MAP_FAILED) throw std::bad_alloc();
    return mappings_.emplace_back(data, bytes + 1).first;
  }

  std::vector<std::pair<void*, uint64_t>> mappings_;
};

TEST_F(cpu_many_threads, Attention) {
  expect_shared_out("Prefill of 2,048", attention(1, 2048, 2048));
  const Attention forward = attention(1, 2048, 2048);
  const auto like = [&](int64_t heads) { return zeros(bf16, {1, heads, 2048, 128}); };
  expect_shared_out("Its backward",
                    AttentionBackward{forward, like(32), like(32), like(8), like(8)}, 192, 60);
  expect_shared_out("Decode at 8,192", attention(1, 1, 8192), 62, 1);
  expect_shared_out("Decode at 32,768", attention(1, 1, 32768), 192, 3);
  expect_shared_out("Decode of 32 at 4,096", attention(32, 1, 4096));
}

TEST_F(cpu_many_threads, Gemm) {
  const auto gemm = [&](rocd_dtype type, int64_t m, int64_t n, int64_t k) {
    return Gemm{.a = zeros(type, {m, k}),
                .b = zeros(type, {k, n}).with_strides({1, k}),
                .out = zeros(type, {m, n})};
  };
  expect_shared_out("GEMM of 1024³, f32", gemm(f32, 1024, 1024, 1024));
  expect_shared_out("GEMM of 2048³", gemm(bf16, 2048, 2048, 2048));
  expect_shared_out("GEMM, 16 rows", gemm(bf16, 16, 4096, 4096), 128);
  expect_shared_out("GEMM, 1 row", gemm(bf16, 1, 4096, 4096), 64);
}

TEST_F(cpu_many_threads, QuantizedProducts) {
  constexpr int64_t kSide = 4096, kCount = kSide * kSide;
  const Quantized nf4{.packed = zeros(u8, {kCount / 2}), .absmax = zeros(f32, {kCount / 64})};
  Weights q4_0{.format = ROCD_WEIGHTS_Q4_0,
               .n = kSide,
               .k = kSide,
               .codes = zeros(u8, {kSide, kSide / 32 * 18})};
  const ImportedWeights imported(Context(), q4_0, kBuiltin);
  for (const auto& [m, enough] : {std::pair<int64_t, int32_t>{1, 26}, {16, 96}, {512, 192}}) {
    const Tensor x = zeros(bf16, {m, kSide}), out = zeros(bf16, {m, kSide});
    expect_shared_out(impl::text("NF4, {} rows", m).c_str(),
                      Matmul4bit{.x = x, .weights = nf4, .out = out}, enough);
    expect_shared_out(impl::text("Q4_0, {} rows", m).c_str(),
                      MatmulQuantized{.x = x, .weights = imported.weights(), .out = out}, enough);
  }
}

}  // namespace
}  // namespace rocd::suite
