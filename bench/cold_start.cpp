// Does one thing for the first time in its process, and prints the seconds that it took.
//
//   rank SYSROOT GPUS   Detects that machine, and ranks its libraries for so many of its GPUs
//   dlopen PATH         Loads a library
#include <dlfcn.h>

#include <chrono>
#include <cstdio>
#include <rocm_dispatch/rocm_dispatch.hpp>

namespace {

using namespace rocd;

void require_choice(const std::string& explanation) {
  if (explanation.find("\"chosen\": {") == std::string::npos) throw std::runtime_error(explanation);
}

// These three calls bring in every provider.
void rank(const char* sysroot, int gpus) {
  const std::string home = std::string(sysroot) + "/home";
  // Like the default context, it is not destroyed.
  static const Context& context = *new Context(
      {.flags = ROCD_CONTEXT_IGNORE_ENVIRONMENT, .home = home.c_str(), .sysroot = sysroot});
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

}  // namespace

int main(int argc, char** argv) try {
  const std::string mode = argc > 1 ? argv[1] : "";
  const auto start = std::chrono::steady_clock::now();
  if (mode == "rank" && argc == 4) {
    rank(argv[2], std::stoi(argv[3]));
  } else if (mode != "dlopen" || argc != 3) {
    throw std::runtime_error("usage: rank SYSROOT GPUS, or dlopen PATH");
  } else if (dlopen(argv[2], RTLD_NOW | RTLD_LOCAL) == nullptr) {
    throw std::runtime_error(dlerror());
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  std::printf("%.9f\n", elapsed.count());
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
