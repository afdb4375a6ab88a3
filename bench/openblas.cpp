#include "openblas.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <stdexcept>

namespace rocd::bench {
namespace {

std::string widest_core() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vl")) return "SkylakeX";
  if (__builtin_cpu_supports("avx2")) return "Haswell";
#endif
  return "";
}

}  // namespace

template <class Function>
Function* OpenBlas::find(const char* name) const {
  void* symbol = dlsym(library_, name);
  if (symbol == nullptr) throw std::runtime_error(std::string("OpenBLAS lacks ") + name);
  return reinterpret_cast<Function*>(symbol);
}

std::optional<OpenBlas> OpenBlas::load(const std::string& core, int threads) {
  const std::string chosen = core.empty() ? widest_core() : core;
  if (!chosen.empty()) setenv("OPENBLAS_CORETYPE", chosen.c_str(), 1);
  setenv("OPENBLAS_NUM_THREADS", std::to_string(threads).c_str(), 1);
  void* library = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return std::nullopt;
  const OpenBlas loaded(library);
  loaded.find<void(int)>("openblas_set_num_threads")(
      threads);  // Its OpenMP build ignores the variable.
  return loaded;
}

std::string OpenBlas::describe() const {
  const std::string config = find<char*()>("openblas_get_config")();
  const std::string name_and_version = config.substr(0, config.find(' ', config.find(' ') + 1));
  return name_and_version + ", core " + find<char*()>("openblas_get_corename")() + ", threads " +
         std::to_string(find<int()>("openblas_get_num_threads")());
}

template <class T>
void OpenBlas::gemm(int m, int n, int k, const T* a, const T* b, T* out) const {
  constexpr int kRowMajor = 101;
  constexpr int kPlain = 111;
  constexpr int kTransposed = 112;
  using Function = void(int, int, int, int, int, int, T, const T*, int, const T*, int, T, T*, int);
  find<Function>(sizeof(T) == sizeof(float) ? "cblas_sgemm" : "cblas_dgemm")(
      kRowMajor, kPlain, kTransposed, m, n, k, 1, a, k, b, k, 0, out, n);
}

template void OpenBlas::gemm(int, int, int, const float*, const float*, float*) const;
template void OpenBlas::gemm(int, int, int, const double*, const double*, double*) const;

}  // namespace rocd::bench
