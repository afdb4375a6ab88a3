// Measurements that need a process of their own. Each prints its seconds, and any counts by name.
//
//   rank SYSROOT GPUS   Detects that machine, and ranks its libraries for so many of its GPUs
//   dlopen PATH         Loads a library
//   gpu SYSROOT CALLS   Makes warm calls on that machine's stand-in HIP runtime. With 0 calls, it
//                       only has the kernels tested
#include <dlfcn.h>

#include <cstdio>

#include "workload.hpp"

namespace rocd::bench {
namespace {

using Clock = std::chrono::steady_clock;

void print_seconds_since(Clock::time_point start) {
  std::printf("%.9f", std::chrono::duration<double>(Clock::now() - start).count());
}

// Like the default context, it is not destroyed.
const Context& context_on(const std::string& sysroot) {
  const std::string home = sysroot + "/home";
  static const Context& context = *new Context(
      {.flags = ROCD_CONTEXT_IGNORE_ENVIRONMENT, .home = home.c_str(), .sysroot = sysroot.c_str()});
  return context;
}

void require_choice(const std::string& explanation) {
  if (explanation.find("\"chosen\": {") == std::string::npos) throw std::runtime_error(explanation);
}

// These three calls bring in every provider.
void rank(const Context& context, int gpus) {
  for (int ordinal = 0; ordinal < gpus; ++ordinal) {
    const auto tensor = [&](rocd_dtype type, const Dims& shape) {
      return Tensor(nullptr, type, shape, gpu(ordinal));
    };
    const Tensor heads = tensor(f16, {1, 8, 128, 128});
    const Tensor square = tensor(f16, {128, 128});
    const Quantized weights{.packed = tensor(u8, {128 * 64}), .absmax = tensor(f32, {256})};
    require_choice(context.explain(Attention{heads, heads, heads, heads}));
    require_choice(context.explain(Gemm{.a = square, .b = square, .out = square}));
    require_choice(context.explain(Dequantize4bit{weights, square}));
  }
}

// A linear layer whose sums are split, so that it takes scratch and two launches.
void call_stand_in(const Context& context, int64_t calls) {
  constexpr int64_t kRows = 4, kColumns = 64, kDepth = 2048;
  // Their verdicts are cached by now, and computing is not what is timed.
  if (calls > 0) setenv("STANDIN_HIP_KERNELS", "rocd=nothing", 1);
  const Stream stream(context, gpu(0));
  const Buffer memory(context, gpu(0), 3 * kColumns * kDepth * 2);
  const auto part = [&](int64_t index, const Dims& shape) {
    return Tensor(static_cast<char*>(memory.data()) + index * kColumns * kDepth * 2, f16, shape,
                  gpu(0));
  };
  const Gemm call{.a = part(0, {kRows, kDepth}),
                  .b = part(1, {kColumns, kDepth}).transposed(),
                  .out = part(2, {kRows, kColumns})};
  const CallOptions options{.stream = stream.get(), .provider = "builtin-gpu"};
  context.run(call, options);
  if (calls == 0) return;
  void* hip = dlopen(hip_runtime_path(context).c_str(), RTLD_NOW | RTLD_NOLOAD);
  const auto count = reinterpret_cast<int64_t (*)(const char*)>(dlsym(hip, "standin_hip_calls"));
  if (count == nullptr) throw std::runtime_error("the HIP runtime is not the stand-in");
  const int64_t before = count(nullptr);
  const auto start = Clock::now();
  for (int64_t made = 0; made < calls; ++made) context.run(call, options);
  print_seconds_since(start);
  std::printf(" hip_calls %g",
              static_cast<double>(count(nullptr) - before) / static_cast<double>(calls));
}

}  // namespace

int measure_in_this_process(const std::vector<std::string>& arguments) try {
  const std::string& mode = arguments.at(0);
  if (mode == "gpu") {
    setenv("ROCM_DISPATCH_SYSROOT", arguments.at(1).c_str(), 1);  // For the stand-in.
    call_stand_in(context_on(arguments.at(1)), std::stoll(arguments.at(2)));
    return 0;
  }
  const auto start = Clock::now();
  if (mode == "rank") {
    rank(context_on(arguments.at(1)), std::stoi(arguments.at(2)));
  } else if (dlopen(arguments.at(1).c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr) {
    throw std::runtime_error(dlerror());
  }
  print_seconds_since(start);
  return 0;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}

}  // namespace rocd::bench
