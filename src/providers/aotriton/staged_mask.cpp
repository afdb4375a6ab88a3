#include "providers/aotriton/staged_mask.hpp"

#include <array>

#include "common/arithmetic.hpp"

namespace rocd::impl::aotriton {
namespace {

/// Every release takes strides that are multiples of this.
constexpr int64_t kPitchUnit = 16;

/// 1 where the mask is broadcast.
int64_t extent(const rocd_attention_problem& args, int axis, int64_t size) {
  return args.mask.stride[axis] != 0 ? size : 1;
}

}  // namespace

StagedMask::StagedMask(const Problem& given, void* workspace) : problem(given) {
  rocd_attention_problem& args = problem.as.attention;
  if (args.mask.data == nullptr) return;
  // Without a workspace, an address need only be there and aligned.
  const uintptr_t start =
      workspace != nullptr ? reinterpret_cast<uintptr_t>(workspace) : ROCD_WORKSPACE_ALIGNMENT;
  const auto take = [&](const std::array<int64_t, 3>& shape, int64_t columns, int64_t bytes_each) {
    rocd_view view = {reinterpret_cast<void*>(start + bytes), {0, 0, 0, 1}};
    int64_t count = round_up(columns, kPitchUnit);
    for (int axis = 2; axis >= 0; --axis) {
      view.stride[axis] = shape[axis] == 1 ? 0 : count;
      count *= shape[axis];
    }
    bytes += round_up(count * bytes_each, ROCD_WORKSPACE_ALIGNMENT);
    return view;
  };
  staging = {.mask = args.mask,
             .given = {args.k, args.v},
             .type = given.type,
             .batch = static_cast<int>(extent(args, 0, args.batch)),
             .heads = static_cast<int>(extent(args, 1, args.heads_q)),
             .rows = static_cast<int>(extent(args, 2, args.seq_q)),
             .keys = static_cast<int>(args.seq_k),
             .heads_per_kv_head = static_cast<int>(args.heads_q / args.heads_k),
             .columns = {static_cast<int>(args.dim), static_cast<int>(args.dim_v)}};
  staging.seen = take({staging.batch, extent(args, 1, args.heads_k), 1}, args.seq_k, 1);
  seen_bytes = bytes;
  const int64_t each = type_bytes(given.type);
  args.bias = staging.bias = take({staging.batch, staging.heads, staging.rows}, args.seq_k, each);
  args.k = staging.copies[0] = take({args.batch, args.heads_k, args.seq_k}, args.dim, each);
  args.v = staging.copies[1] = take({args.batch, args.heads_k, args.seq_k}, args.dim_v, each);
  args.bias_type = given.type;
  args.mask = {};
}

bool can_stage_mask(const rocd_attention_problem& args, Why why) {
  if (args.mask.data == nullptr) return true;
  if (args.bias.data != nullptr) {
    why.decline("unsupported_bias", "AOTriton needs the mask as a bias, and there is one already");
    return why.fix("Put the mask into the bias, as -inf");
  }
  constexpr int64_t kMostGridRows = 65535;
  const int64_t runs =
      extent(args, 1, args.heads_q) * ceil_div(extent(args, 2, args.seq_q), kMaskRowsPerThread);
  return runs <= kMostGridRows ||
         why.decline("size_limit", "the mask has {} runs of {} rows in a sequence, limit {}", runs,
                     kMaskRowsPerThread, kMostGridRows);
}

bool is_worth_staging(const rocd_attention_problem& args) {
  constexpr int64_t kLeastQueries = 256;
  return args.mask.stride[2] == 0 && args.seq_q * (args.heads_q / args.heads_k) >= kLeastQueries;
}

}  // namespace rocd::impl::aotriton
