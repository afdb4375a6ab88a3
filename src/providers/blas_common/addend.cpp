#include "providers/blas_common/addend.hpp"

#include <algorithm>
#include <utility>

#include "common/arithmetic.hpp"
#include "loader/own_location.hpp"
#include "providers/blas_common/hazards.hpp"
#include "providers/builtin_code.hpp"
#include "providers/hip_guards.hpp"

namespace rocd::impl::blas {
namespace {

/// One dense row for the whole batch, as in a linear layer.
bool is_bias(const rocd_gemm_problem& p) {
  const int64_t* stride = p.c.stride;
  return p.beta == 1 && (p.batch[0] == 1 || stride[0] == 0) &&
         (p.batch[1] == 1 || stride[1] == 0) && (p.m == 1 || stride[2] == 0) &&
         (p.n == 1 || stride[3] == 1);
}

/// Whether `c` and `out` are dense and alike, so that no kernel is needed.
bool is_plain_copy(const rocd_gemm_problem& p) {
  const int64_t sizes[] = {p.batch[0], p.batch[1], p.m, p.n};
  int64_t span = 1;
  for (int d = 0; d < 4; ++d) {
    if (sizes[d] > 1 && p.c.stride[d] != p.out.stride[d]) return false;
    span += (sizes[d] - 1) * p.out.stride[d];
  }
  return span == p.batch[0] * p.batch[1] * p.m * p.n;
}

/// Whether the kernel's 32-bit counts hold the problem.
bool can_copy(const rocd_gemm_problem& problem, Why why) {
  const int64_t most = std::max(problem.m * problem.n, problem.batch[0] * problem.batch[1]);
  return most <= kInt32Limit ||
         why.decline("size_limit", "c must be copied, and has {} elements or matrices; limit {}",
                     most, kInt32Limit) ||
         why.fix("Pass out as c");
}

}  // namespace

std::optional<Gemm> lower(const Problem& problem, Addends addends, int64_t hazards, Why why) {
  const rocd_gemm_problem& p = problem.as.gemm;
  std::optional<Gemm> in_place = to_column_major_in_place(problem, kInt32Limit, why);
  if (!in_place || !has_separate_c(p)) return in_place;
  if (addends == Addends::kMatrixOrBias && (hazards & kLosesBias) == 0 && in_place->is_transposed &&
      is_bias(p)) {
    in_place->bias = p.c.data;
    in_place->beta = 0;
    return in_place;
  }
  if (addends != Addends::kNone) {
    const std::optional<Gemm> apart = to_column_major(problem, kInt32Limit);
    if (apart && (apart->c.ld == apart->out.ld || (hazards & kMixesUpStrides) == 0)) return apart;
  }
  if ((hazards & kLacksCopyKernel) != 0 && !is_plain_copy(p)) {
    why.decline(
        "layout",
        "c must first be copied into out, and this GPU's built-in kernels are not installed");
    why.fix("Pass out as c");
    return std::nullopt;
  }
  in_place->copies_c = true;
  return can_copy(p, why) ? in_place : std::nullopt;
}

std::optional<FoundFile> find_copy_kernel(Loader& loader, const Gpu& gpu) {
  // Not on the search path: the probe's child must come upon the same file.
  for (const std::string& folder : own_kernel_folders()) {
    FoundFile file =
        loader.inspect(text("{}/{}{}.hsaco", folder, kBuiltinCodePrefix, gpu.target.processor));
    if (file.elf && is_current(interface_of(*file.elf))) return file;
  }
  return std::nullopt;
}

void* load_copy_kernel(const Hip& hip, const FoundFile& file) {
  return builtin_kernel(
      hip, file,
      *std::ranges::find(gpu::kEntryPoints, gpu::Kernel::kCopyMatrix, &gpu::EntryPoint::kernel));
}

void copy_c_to_out(const Hip& hip, void* kernel, const Problem& problem, void* stream) {
  constexpr int64_t kPackBytes = 16, kMostWorkgroups = 65535;
  const rocd_gemm_problem& p = problem.as.gemm;
  if (is_plain_copy(p)) {
    const int64_t bytes = p.batch[0] * p.batch[1] * p.m * p.n * type_bytes(result_type(problem));
    return require_success(
        hip, hip.hipMemcpyAsync(p.out.data, p.c.data, bytes, hip::kCopyDeviceToDevice, stream),
        "copying c");
  }
  gpu::CopyArguments arguments{
      .element_bytes = static_cast<uint32_t>(type_bytes(result_type(problem))),
      .batch = {p.batch[0], p.batch[1]},
      .rows = p.m,
      .columns = p.n,
      .from = p.c,
      .to = p.out};
  if (p.n > 1 ? p.out.stride[3] != 1 : p.out.stride[2] == 1) {
    std::swap(arguments.rows, arguments.columns);
    std::swap(arguments.from.stride[2], arguments.from.stride[3]);
    std::swap(arguments.to.stride[2], arguments.to.stride[3]);
  }
  arguments.packs = ceil_div(arguments.columns * arguments.element_bytes, kPackBytes);
  const int64_t workgroups = ceil_div(arguments.rows * arguments.packs, gpu::kPlainThreads);
  arguments.grid_x = std::min(workgroups, kMostWorkgroups);
  arguments.grid_y = std::min(p.batch[0] * p.batch[1], kMostWorkgroups);
  require_success(hip,
                  hip.launch(kernel, {arguments.grid_x, arguments.grid_y, 1}, gpu::kPlainThreads,
                             &arguments, sizeof arguments, stream),
                  "launching rocd_copy_matrix");
}

}  // namespace rocd::impl::blas
