#include "providers/bitsandbytes/limits.hpp"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "common/arithmetic.hpp"
#include "providers/vendor_file.hpp"

namespace rocd::impl::bitsandbytes {
namespace {

constexpr Release kReleases[] = {
    {{0, 47, 0}, 128, 128, Product::kNone},        {{0, 48, 0}, 128, 128, Product::kMatrixVector},
    {{0, 49, 0}, 64, 128, Product::kMatrixVector}, {{0, 49, 2}, 64, 64, Product::kMatrixVector},
    {{0, 50, 0}, 32, 32, Product::kFused},
};

constexpr const char* kUpgrade = "Install bitsandbytes 0.50 or later";

/// The fused product uses no matrix cores, and reads the weights again for every 8 rows.
constexpr int64_t kMaxRows = 8;
constexpr int64_t kNestedBlocksize = 256;
constexpr uintptr_t kVectorAlignment = 16;

/// A stride of 0 is dense only for a single element.
bool is_dense(const char* name, int64_t stride, int64_t size, int64_t wanted, Why why) {
  if (size == 1 || stride == wanted) return true;
  why.decline("layout", "{} has stride {}, and bitsandbytes needs {}", name, stride, wanted);
  return why.fix("Pass a dense copy of {}", name);
}

bool is_aligned(const char* name, const void* data, Why why) {
  const uintptr_t excess = reinterpret_cast<uintptr_t>(data) % kVectorAlignment;
  if (excess == 0) return true;
  why.decline("alignment", "{} is {} bytes past a multiple of {}", name, excess, kVectorAlignment);
  return why.fix("Align {} to {} bytes", name, kVectorAlignment);
}

bool takes_weights(const rocd_packed_4bit& weights, const Version& version, int wave_size,
                   Why why) {
  const Release& release = release_of(version);
  const int64_t smallest = wave_size == 32 ? release.min_block_wave32 : release.min_block_wave64;
  if (weights.blocksize < smallest) {
    why.decline("block_size", "block size {}; bitsandbytes {} starts at {} on wave{}",
                weights.blocksize, version.str(), smallest, wave_size);
    return why.fix(kUpgrade);
  }
  const int64_t blocks = ceil_div(weights.count, weights.blocksize);
  if (!is_dense("packed", weights.packed.stride, ceil_div(weights.count, 2), 1, why) ||
      !is_dense("absmax", weights.absmax.stride, blocks, 1, why)) {
    return false;
  }
  if (weights.nested_blocksize == 0) return true;
  return is_dense("nested_map", weights.nested_map.stride, 256, 1, why) &&
         is_dense("nested_absmax", weights.nested_absmax.stride,
                  ceil_div(blocks, weights.nested_blocksize), 1, why);
}

bool converts(const Problem& problem, Why why) {
  const rocd_convert_4bit_problem& p = problem.as.convert_4bit;
  if (p.weights.nested_blocksize != 0) {
    why.decline("nested_scales", "the scales are nested, and its dequantize takes only f32 ones");
    return why.fix("Pass the decoded scales");
  }
  int64_t wanted = 1;
  for (int d = 3; d >= 0; --d) {
    if (!is_dense("out", p.values.stride[d], p.shape[d], wanted, why)) return false;
    wanted *= p.shape[d];
  }
  return true;
}

bool fits_matrix_vector(const rocd_matmul_4bit_problem& p, const Version& version, int wave_size,
                        Why why) {
  if (release_of(version).product == Product::kNone || wave_size != 32) {
    // The host code assumes one wave size for all GPUs, and launches too few rows or too many.
    why.decline("known_fault", "the product of bitsandbytes {} gets its grid wrong on wave{}",
                version.str(), wave_size);
  } else if (p.m != 1 || p.bias.data != nullptr || p.weights.nested_blocksize != 0) {
    why.decline("product_form",
                "before 0.50 the product takes one row, no bias and plain scales; this has {} "
                "rows, {} bias and {} scales",
                p.m, p.bias.data != nullptr ? "a" : "no",
                p.weights.nested_blocksize != 0 ? "nested" : "plain");
  } else if (p.n % 4 != 0) {
    why.decline("known_fault",
                "N is {}; bitsandbytes {} reads past the scales unless it is a multiple of 4", p.n,
                version.str());
  } else {
    return true;
  }
  return why.fix(kUpgrade);
}

bool fits_fused(const rocd_matmul_4bit_problem& p, Why why) {
  if (p.m > kMaxRows) {
    return why.decline("product_form", "x has {} rows, and its product is meant for up to {}", p.m,
                       kMaxRows);
  }
  if (p.weights.nested_blocksize != 0 && p.weights.nested_blocksize != kNestedBlocksize) {
    return why.decline("nested_scales", "nested block size {}, and its product needs {}",
                       p.weights.nested_blocksize, kNestedBlocksize);
  }
  return p.bias.data == nullptr || is_dense("bias", p.bias.stride, p.n, 1, why);
}

bool multiplies(const Problem& problem, const Version& version, int wave_size, Why why) {
  const rocd_matmul_4bit_problem& p = problem.as.matmul_4bit;
  if (problem.type != ROCD_TYPE_F32) {
    // The 16 rounding errors repeat along a row, so they add up where x has one sign.
    return why.decline("accuracy",
                       "its product rounds the code values to {}, and its error then exceeds twice "
                       "that of plain arithmetic; only f32 is used",
                       type_name(problem.type));
  }
  if (p.k == 0 || p.k % p.weights.blocksize != 0) {
    return why.decline("product_form", "K is {}, not a positive multiple of the block size {}", p.k,
                       p.weights.blocksize);
  }
  const bool fused = release_of(version).product == Product::kFused;
  if (!(fused ? fits_fused(p, why) : fits_matrix_vector(p, version, wave_size, why))) return false;
  // Offsets are `int`, and run one step of 1024 values past the end of a row.
  constexpr int64_t kLimit = std::numeric_limits<int32_t>::max() - 4096;
  if (const int64_t largest = std::max(p.n, p.m) * p.k; largest > kLimit) {
    why.decline("size_limit", "an operand has {} values, limit {}", largest, kLimit);
    return why.fix("Split the weights by rows");
  }
  return is_dense("x", p.x.stride[3], p.k, 1, why) && is_dense("x", p.x.stride[2], p.m, p.k, why) &&
         is_dense("out", p.out.stride[3], p.n, 1, why) &&
         is_dense("out", p.out.stride[2], p.m, p.n, why) && is_aligned("x", p.x.data, why) &&
         is_aligned("packed", p.weights.packed.data, why);
}

}  // namespace

const Release& release_of(const Version& version) {
  return row_for(kReleases, version, &Release::first);
}

bool within_limits(const Problem& problem, const Version& version, int wave_size, Why why) {
  if (problem.op == ROCD_OP_MATMUL_4BIT) {
    return multiplies(problem, version, wave_size, why) &&
           takes_weights(problem.as.matmul_4bit.weights, version, wave_size, why);
  }
  return takes_weights(problem.as.convert_4bit.weights, version, wave_size, why) &&
         converts(problem, why);
}

}  // namespace rocd::impl::bitsandbytes
