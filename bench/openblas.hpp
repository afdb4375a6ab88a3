// OpenBLAS, the peer for GEMM on the CPU. It is loaded at run time, so the benchmark builds without
// it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace rocd::bench {

class OpenBlas {
 public:
  // `core` names its kernels. If empty, the widest that this CPU runs are chosen, whatever
  // OPENBLAS_CORETYPE says: left alone, OpenBLAS gives a CPU newer than itself its slowest.
  static std::optional<OpenBlas> load(const std::string& core, int threads);

  // Its version, the core in use and the number of threads.
  std::string describe() const;

  // out (m, n) = a (m, k) @ transpose of b (n, k), in f32 or f64.
  template <class T>
  void gemm(int m, int n, int k, const T* a, const T* b, T* out) const;

 private:
  explicit OpenBlas(void* library) : library_(library) {}

  template <class Function>
  Function* find(const char* name) const;

  void* library_;
};

}  // namespace rocd::bench
