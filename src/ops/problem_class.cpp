#include "ops/problem_class.hpp"

#include <bit>

#include "support/text.hpp"

namespace rocd::impl {
namespace {

/// The n for which a size is at most 2^n and more than half of that.
int bucket_of(int64_t size) {
  return size <= 1 ? 0 : static_cast<int>(std::bit_width(static_cast<uint64_t>(size - 1)));
}

bool has_column_gaps(const rocd_view& view) { return view.stride[3] > 1; }
bool has_heads_inside_rows(const rocd_view& view) {
  return view.stride[1] != 0 && view.stride[1] < view.stride[2];
}

template <class Traits>
void list_attention(const rocd_attention_problem& p, uint32_t features, Traits& traits) {
  traits.size("B", p.batch);
  traits.size("Hq", p.heads_q);
  traits.size("Hk", p.heads_k);
  traits.size("Sq", p.seq_q);
  traits.size("Sk", p.seq_k);
  traits.head_size("D", p.dim);
  traits.head_size("Dv", p.dim_v);
  traits.optional_size("window_left", p.window_left);
  traits.optional_size("window_right", p.window_right);
  traits.optional_size("page size", (features & ROCD_FEATURE_PAGED) != 0 ? p.rows_k : 0);
  traits.flag("q in bshd", has_heads_inside_rows(p.q));
  traits.flag("k in bshd", has_heads_inside_rows(p.k));
  traits.flag("strided heads", has_column_gaps(p.q) || has_column_gaps(p.k) ||
                                   has_column_gaps(p.v) || has_column_gaps(p.out));
}

template <class Traits>
void list_gemm(const rocd_gemm_problem& p, Traits& traits) {
  traits.size("batch", p.batch[0] * p.batch[1]);
  traits.size("M", p.m);
  traits.size("N", p.n);
  traits.size("K", p.k);
  traits.flag("a by columns", has_column_gaps(p.a));
  traits.flag("b by columns", has_column_gaps(p.b));
  traits.flag("out by columns", has_column_gaps(p.out));
  traits.flag("adding c", p.beta != 0);
}

template <class Traits>
void list_weights(const rocd_packed_4bit& weights, const rocd_view& values, Traits& traits) {
  traits.size("block", weights.blocksize);
  traits.flag("fp4", weights.format == ROCD_FORMAT_FP4);
  traits.flag("strided values", has_column_gaps(values));
}

/// The one list of what sets classes apart, for keys and names alike.
template <class Traits>
void list_traits(const Problem& problem, Traits& traits) {
  if (problem.op == ROCD_OP_GEMM) {
    list_gemm(problem.as.gemm, traits);
  } else if (problem.op == ROCD_OP_MATMUL_4BIT) {
    const rocd_matmul_4bit_problem& p = problem.as.matmul_4bit;
    traits.size("M", p.m);
    traits.size("N", p.n);
    traits.size("K", p.k);
    list_weights(p.weights, p.x, traits);
  } else if (problem.op == ROCD_OP_QUANTIZE_4BIT || problem.op == ROCD_OP_DEQUANTIZE_4BIT) {
    const rocd_convert_4bit_problem& p = problem.as.convert_4bit;
    traits.size("values", p.weights.count);
    list_weights(p.weights, p.values, traits);
  } else {
    list_attention(problem.as.attention, problem.features, traits);
  }
}

struct KeyBits {
  uint64_t exact;
  uint64_t sizes = 0;

  void size(const char*, int64_t value) { sizes = sizes << 7 | bucket_of(value); }
  void optional_size(const char*, int64_t value) {
    sizes = sizes << 7 | (value > 0 ? bucket_of(value) + 1 : 0);
  }
  void head_size(const char*, int64_t value) { exact = exact << 10 | value; }
  void flag(const char*, bool value) { exact = exact << 1 | (value ? 1 : 0); }
};

struct NameParts {
  std::vector<std::string> parts;

  void size(const char* name, int64_t value) {
    const uint64_t most = uint64_t{1} << bucket_of(value);
    parts.push_back(most <= 2 ? text("{} {}", name, most)
                              : text("{} {}-{}", name, most / 2 + 1, most));
  }
  void optional_size(const char* name, int64_t value) {
    if (value > 0) size(name, value);
  }
  void head_size(const char* name, int64_t value) { parts.push_back(text("{} {}", name, value)); }
  void flag(const char* name, bool value) {
    if (value) parts.emplace_back(name);
  }
};

/// A deterministic call has the class of any other, so that explanations can say what it ignores.
uint32_t class_features(const Problem& problem) {
  return problem.features & ~uint32_t{ROCD_FEATURE_DETERMINISTIC | ROCD_FEATURE_DEVICE_OFFSET};
}

}  // namespace

uint64_t class_key(const Problem& problem, int threads) {
  KeyBits bits{uint64_t{class_features(problem)} << 13 | threads};
  list_traits(problem, bits);
  // With room to spare, so that a new operation or type changes no stored key.
  const uint64_t kind = (bits.exact * 32 + problem.op) * 8 + problem.type;
  return std::rotl(kind * 0x9e3779b97f4a7c15, 32) ^ bits.sizes * 0xc2b2ae3d27d4eb4f;
}

std::string class_name(const Problem& problem, int threads) {
  NameParts name{{text("{} {}", op_name(problem.op), type_name(problem.type))}};
  if (threads > 0) name.parts.push_back(text("{} thread{}", threads, threads > 1 ? "s" : ""));
  list_traits(problem, name);
  if (const uint32_t features = class_features(problem)) {
    name.parts.push_back("with " + feature_names(features));
  }
  return join(name.parts);
}

}  // namespace rocd::impl
