#include "libraries/blas/standins/vendor.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>

// vendors.py finds these by their text, and fills them in when it installs a copy.
[[gnu::used, gnu::section(".hip_fatbin"), gnu::aligned(4096)]]
char standin_fat_binary[4096] = "<fat binary>";
char standin_archs[256] = "<archs>";

namespace standin {
namespace {

namespace reference = rocd::reference;

/// STANDIN_VENDOR_ARCH makes it run another processor's code, as a distribution's patch does.
std::string code_arch() {
  const std::string_view patched = variable("STANDIN_VENDOR_ARCH");
  return std::string(patched.empty() ? standin_hip_arch() : patched);
}

bool readable(const std::string& path) { return access(path.c_str(), R_OK) == 0; }

bool fits(const Matrix& matrix, int64_t rows, int64_t columns) {
  const int64_t stored_rows = matrix.transpose == 111 ? rows : columns;
  return matrix.transpose >= 111 && matrix.transpose <= 113 &&
         matrix.ld >= std::max<int64_t>(stored_rows, 1);
}

reference::View view(const Gemm& gemm, const Matrix& matrix, int64_t rows, int64_t columns,
                     const char* name) {
  const int64_t down = matrix.transpose == 111 ? 1 : matrix.ld;
  const int64_t across = matrix.transpose == 111 ? matrix.ld : 1;
  const int64_t last =
      (gemm.batch - 1) * matrix.stride + (rows - 1) * down + (columns - 1) * across;
  const Type type = &matrix == &gemm.a || &matrix == &gemm.b ? gemm.type : gemm.result_type;
  touch(matrix.data, (last + 1) * reference::size_of(type), name);
  return {matrix.data, type, {0, matrix.stride, down, across}};
}

}  // namespace

void abort_with(const std::string& message) {
  std::fprintf(stderr, "%s\n", message.c_str());
  std::abort();
}

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool has_code_for_device() {
  return std::string_view(standin_archs).find(" " + code_arch() + " ") != std::string_view::npos;
}

void touch(const void* pointer, int64_t bytes, const char* name) {
  if (bytes >= 0 && standin_hip_is_device_range(pointer, bytes)) return;
  abort_with(std::string("Memory access fault by GPU: ") + name);
}

std::string own_directory(const char* own_name) {
  Dl_info self{};
  dladdr(standin_archs, &self);
  const std::string path = self.dli_fname;
  if (path.find(own_name) == std::string::npos) return "/build/rocm/lib";
  return path.substr(0, path.rfind('/'));
}

std::string arch_directory(const std::string& base) {
  const std::string deeper = base + "/" + standin_hip_arch();
  return readable(deeper) ? deeper : base;
}

bool has_tensile_index(const std::string& directory) {
  const std::string arch = code_arch();
  const std::string stem = directory + "/Tensile";
  return readable(stem + "Library_lazy_" + arch + ".dat") ||
         readable(stem + "Library_" + arch + ".dat") || readable(stem + "Library.dat");
}

bool Gemm::valid() const {
  return std::min({m, n, k, batch}) >= 0 && fits(a, m, k) && fits(b, k, n) && fits(c, m, n) &&
         fits(d, m, n);
}

bool Gemm::load_kernel() const {
  static std::mutex mutex;
  static std::set<std::array<int64_t, 9>> loaded;
  int device = 0;
  hipGetDevice(&device);
  const std::array<int64_t, 9> key = {device,
                                      static_cast<int64_t>(type),
                                      static_cast<int64_t>(result_type),
                                      m,
                                      n,
                                      k,
                                      batch,
                                      a.transpose,
                                      b.transpose};
  const std::scoped_lock lock(mutex);
  if (loaded.contains(key)) return true;
  void* nothing = nullptr;
  if (hipMalloc(&nothing, 0) != 0) return false;
  loaded.insert(key);
  return true;
}

void Gemm::operator()() const {
  reference::Gemm problem{
      .batch = {1, batch}, .m = m, .n = n, .k = k, .alpha = alpha, .beta = beta};
  problem.a = view(*this, a, m, k, "A");
  problem.b = view(*this, b, k, n, "B");
  if (beta != 0) problem.c = view(*this, c, m, n, "C");
  problem.out = view(*this, d, m, n, "D");
  reference::gemm(problem);
}

}  // namespace standin
