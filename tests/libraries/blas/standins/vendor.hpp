// What the stand-ins for GPU libraries share. Each has its own copy.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "framework/reference/reference.hpp"
#include "standin_hip.hpp"

#define STANDIN_EXPORT extern "C" __attribute__((visibility("default")))

namespace standin {

using rocd::reference::Type;

inline constexpr int kNoBinaryForGpu = 209;

[[noreturn]] void abort_with(const std::string& message);

/// "" if unset.
std::string_view variable(const char* name);

/// Whether the fat binary that was written into this copy covers the current device.
bool has_code_for_device();

/// Aborts, as HIP does on a memory fault, unless the range is device memory.
void touch(const void* pointer, int64_t bytes, const char* name);

/// A kernel launch. A failure is also left as the thread's HIP error.
template <class Work>
int launch(void* stream, Work work) {
  if (has_code_for_device()) return standin_hip::enqueue(stream, std::move(work));
  standin_hip_set_last_error(kNoBinaryForGpu);
  return kNoBinaryForGpu;
}

/// Where this library was loaded from, if that path has `own_name` in it; else where it was built.
std::string own_directory(const char* own_name);

/// The subdirectory for the current device if there is one, else `base`.
std::string arch_directory(const std::string& base);

/// Whether it holds Tensile data for the current device.
bool has_tensile_index(const std::string& directory);

/// What is left of a batch stride when it reaches one of Tensile's kernels.
inline int64_t tensile_stride(int64_t stride) { return static_cast<uint32_t>(stride); }

struct Matrix {
  const void* data = nullptr;
  int64_t ld = 0;
  int64_t stride = 0;
  int transpose = 111;
};

/// d = alpha * op(a) * op(b) + beta * c, column-major.
struct Gemm {
  Type type = Type::f32;
  int64_t m = 0, n = 0, k = 0, batch = 1;
  double alpha = 1, beta = 0;
  Matrix a, b, c, d;
  Type result_type = type;  ///< Of c and d.

  /// By the rules of the reference BLAS.
  [[nodiscard]] bool valid() const;

  /// Loads this shape's kernel if it is new. That allocates, and so fails during capture.
  [[nodiscard]] bool load_kernel() const;

  void operator()() const;
};

}  // namespace standin
