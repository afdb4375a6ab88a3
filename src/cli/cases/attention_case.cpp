// The library cannot see lengths and page numbers that are on a GPU, so they are checked here.
#include <algorithm>

#include "cli/cases/call.hpp"
#include "cli/failure.hpp"
#include "ops/call.hpp"

namespace rocd::cli {
namespace {

constexpr int kRowDimension = 2;

const StoredTensor* optional_integers(CaseFields& fields, const std::string& name,
                                      std::size_t rank) {
  if (fields.optional_tensor(name) == nullptr) return nullptr;
  const StoredTensor& tensor = fields.tensor(name, rank, rank);
  if (tensor.type != &kI32 && tensor.type != &kI64) {
    reject("tensor '{}' has dtype {}, expected I32 or I64", name, tensor.type->name);
  }
  return &tensor;
}

int64_t integer(const StoredTensor& tensor, int64_t i) {
  constexpr double kFarOut = 1e18;
  return static_cast<int64_t>(std::clamp(tensor.at(i), -kFarOut, kFarOut));
}

/// The library takes int32. Whatever will be followed has been checked, and fits.
const rocd_tensor* integer_input(Call& call, const std::string& name, const StoredTensor* given) {
  if (given == nullptr) return nullptr;
  std::string& bytes = call.converted.emplace_back();
  for (int64_t i = 0; i < given->count(); ++i) {
    const auto value =
        static_cast<int32_t>(std::clamp<int64_t>(integer(*given, i), INT32_MIN, INT32_MAX));
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  return call.input(name, {&kI32, given->shape, bytes});
}

/// Reads the boundaries of the sequences packed into `rows` rows, and finds the longest.
const rocd_tensor* read_boundaries(CaseFields& fields, Call& call, const std::string& name,
                                   int64_t rows, int64_t& longest) {
  const StoredTensor* ends = optional_integers(fields, name, 1);
  if (ends == nullptr) return nullptr;
  const int64_t last = ends->count() - 1;
  if (last < 0) reject("tensor '{}' has 0 elements, expected at least 1", name);
  if (integer(*ends, 0) != 0) reject("{}[0] is {}, expected 0", name, integer(*ends, 0));
  for (int64_t i = 1; i <= last; ++i) {
    const int64_t start = integer(*ends, i - 1);
    const int64_t end = integer(*ends, i);
    if (end < start) reject("{}[{}] is {}, less than the {} before it", name, i, end, start);
    longest = std::max(longest, end - start);
  }
  if (integer(*ends, last) != rows) {
    reject("{}[{}] is {}, but the sequences have {} rows in all", name, last, integer(*ends, last),
           rows);
  }
  return integer_input(call, name, ends);
}

/// The library's own checks, on the file's copy of the values.
void require_sound_cache(const Call& call) {
  const rocd_attention_args& given = call.attention;
  if (given.seqlens_k == nullptr) return;
  impl::Call planned = [&] {
    try {
      return impl::Call(ROCD_OP_ATTENTION_FORWARD, &given, impl::Purpose::kPlan);
    } catch (const impl::Error& error) {
      reject("{}", error.what());
    }
  }();
  rocd_attention_problem& problem = planned.problem.as.attention;
  for (const Operand& operand : call.operands) {
    void* bytes = const_cast<char*>(operand.stored.bytes.data());
    if (&operand.tensor == given.cu_seqlens_q) problem.cu_seqlens_q.data = bytes;
    if (&operand.tensor == given.seqlens_k) problem.seqlens_k.data = bytes;
    if (&operand.tensor == given.block_table) problem.block_table.data = bytes;
  }
  try {
    impl::check_lengths(problem);
  } catch (const impl::Error& error) {
    reject("{}", error.what());
  }
}

void read_options(CaseFields& fields, rocd_attention_args& args) {
  const auto read = [&]<class T>(const char* key, T& field, uint32_t presence) {
    if (!fields.has(key)) return;
    field = fields.number<T>(key);
    args.present |= presence;
  };
  read("scale", args.scale, ROCD_ATTENTION_HAS_SCALE);
  read("softcap", args.softcap, 0);
  read("window_left", args.window_left, ROCD_ATTENTION_HAS_WINDOW_LEFT);
  read("window_right", args.window_right, ROCD_ATTENTION_HAS_WINDOW_RIGHT);
  if (fields.has("causal")) {
    args.causal = fields.choice<rocd_causal>(
        "causal", {{"top_left", ROCD_CAUSAL_TOP_LEFT}, {"bottom_right", ROCD_CAUSAL_BOTTOM_RIGHT}});
  }
}

/// Everything but `out` and `lse`. Returns how the four-dimensional tensors are stored.
Transposition read_inputs(CaseFields& fields, Call& call) {
  Transposition layout;
  if (fields.has("layout")) {
    layout = fields.choice<Transposition>("layout", {{"bhsd", {}}, {"bshd", {1, 2}}});
  }
  rocd_attention_args& args = call.attention;
  args.q = call.input("q", fields.tensor("q", 4, 4), layout);
  args.k = call.input("k", fields.tensor("k", 4, 4), layout);
  args.v = call.input("v", fields.tensor("v", 4, 4), layout);
  args.bias = call.optional_input(fields, "bias");
  args.sinks = call.optional_input(fields, "sinks");
  args.cu_seqlens_q = read_boundaries(fields, call, "cu_seqlens_q", args.q->shape[kRowDimension],
                                      args.max_seqlen_q);
  args.cu_seqlens_k = read_boundaries(fields, call, "cu_seqlens_k", args.k->shape[kRowDimension],
                                      args.max_seqlen_k);
  args.seqlens_k = integer_input(call, "seqlens_k", optional_integers(fields, "seqlens_k", 1));
  args.block_table =
      integer_input(call, "block_table", optional_integers(fields, "block_table", 2));
  read_options(fields, args);
  return layout;
}

}  // namespace

const void* read_attention_forward(CaseFields& fields, Call& call) {
  const Transposition layout = read_inputs(fields, call);
  const StoredTensor& q = fields.tensor("q");
  Shape out_shape = q.shape;
  out_shape.back() = fields.tensor("v").shape.back();
  rocd_attention_args& args = call.attention;
  args.out = call.output("out", *q.type, out_shape, layout);
  args.lse = call.output("lse", kF32, Shape(args.q->shape, args.q->shape + 3));
  require_sound_cache(call);
  return &args;
}

const void* read_attention_backward(CaseFields& fields, Call& call) {
  const Transposition layout = read_inputs(fields, call);
  call.attention.out = call.input("out", fields.tensor("out", 4, 4), layout);
  call.attention.lse = call.input("lse", fields.tensor("lse", 3, 3));
  const auto gradient = [&](const std::string& name) {
    const StoredTensor& primal = fields.tensor(name);
    return call.output("d" + name, *primal.type, primal.shape, layout);
  };
  rocd_attention_backward_args& args = call.backward;
  args.forward = &call.attention;
  args.dout = call.input("dout", fields.tensor("dout", 4, 4), layout);
  args.dq = gradient("q");
  args.dk = gradient("k");
  args.dv = gradient("v");
  return &args;
}

}  // namespace rocd::cli
