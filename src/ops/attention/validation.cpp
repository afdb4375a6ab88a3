#include <array>
#include <cmath>
#include <cstring>

#include "ops/attention/indices.hpp"
#include "ops/operand_reader.hpp"
#include "ops/sized_struct.hpp"

namespace rocd::impl {
namespace {

constexpr int64_t kMaxHeadSize = 576;
/// What a plug-in may count on without ROCD_FEATURE_LARGE_HEAD.
constexpr int64_t kUsualMaxHeadSize = 512;

constexpr uint32_t kKvScales = ROCD_ATTENTION_HAS_K_SCALE | ROCD_ATTENTION_HAS_V_SCALE;

/// 1 / sqrt(D), by Newton's method. At run time it would take a tenth of a warm call.
constexpr auto kDefaultScales = [] {
  std::array<float, kMaxHeadSize + 1> scales{};
  double root = 1;
  for (int size = 1; size <= kMaxHeadSize; ++size) {
    for (int step = 0; step < 6; ++step) root = (root + size / root) / 2;
    scales[size] = static_cast<float>(1 / root);
  }
  return scales;
}();

/// In pieces, as compilers clear anything this large with an instruction that is slow to start.
rocd_attention_problem& cleared(rocd_attention_problem& problem) {
  constexpr std::size_t kPiece = 64;
#pragma GCC unroll 16
  for (std::size_t at = 0; at < sizeof problem; at += kPiece) {
    std::memset(reinterpret_cast<char*>(&problem) + at, 0, std::min(kPiece, sizeof problem - at));
  }
  return problem;
}

/// Reads what forward and backward share. Only forward is worth a known rank.
template <int kRank>
class AttentionReader {
 public:
  AttentionReader(Call& call, const rocd_attention_args& args)
      : call_(call),
        reader_(call),
        args_(args),
        forward_(kRank != kAnyRank || call.problem.op == ROCD_OP_ATTENTION_FORWARD),
        p_(cleared(call.problem.as.attention)),
        q_(reader_.input<kRank>("q", args.q)),
        k_(reader_.input<kRank>("k", args.k)),
        v_(reader_.input<kRank>("v", args.v)),
        out_(reader_.add<kRank>("out", args.out, forward_)) {
    check_bits(args.present,
               ROCD_ATTENTION_HAS_SCALE | ROCD_ATTENTION_HAS_WINDOW_LEFT |
                   ROCD_ATTENTION_HAS_WINDOW_RIGHT | kKvScales,
               "args.present");
    check_bits(args.reserved | args.reserved_2, 0, "args.reserved");
    read_tensors();
    read_queries();
    const int64_t key_positions = read_keys();
    read_windows();
    read_scales();
    read_scores(key_positions);
    if (args.mask != nullptr) read_mask(key_positions);
    if (args.alibi_slopes != nullptr) read_slopes();
    read_dropout();
    if (p_.batch == 0) call.has_work = false;
    // There is no work then, but an explanation still asks the providers, which divide by it.
    if (p_.heads_k == 0) p_.heads_k = 1;
    if ((call.problem.features & (ROCD_FEATURE_PACKED | ROCD_FEATURE_LENGTHS)) != 0 &&
        call.runs_on_cpu()) {
      check_lengths(p_);
    }
  }

  void read_gradients(const rocd_attention_backward_args& args) {
    constexpr uint32_t kServing = ROCD_FEATURE_LENGTHS | ROCD_FEATURE_PAGED;
    if (const uint32_t serving = call_.problem.features & kServing) {
      reject("forward uses {}, for which there is no backward", feature_names(serving));
    }
    if (p_.kv_type != call_.problem.type) {
      reject("k has type {}, but q has type {}; only forward converts k and v", k_.type_text(),
             q_.type_text());
    }
    if ((args_.present & kKvScales) != 0) {
      reject("forward uses {}, for which there is no backward",
             (args_.present & ROCD_ATTENTION_HAS_K_SCALE) != 0 ? "k_scale" : "v_scale");
    }
    if (p_.softcap != 0) add_feature(ROCD_FEATURE_SOFTCAP_BACKWARD);
    if (args_.sinks != nullptr) add_feature(ROCD_FEATURE_SINKS_BACKWARD);
    if (args_.lse == nullptr) reject("lse is NULL; backward needs forward's");
    p_.dout = shaped_like(reader_.input("dout", args.dout), out_);
    p_.dq = shaped_like(reader_.output("dq", args.dq), q_);
    p_.dk = shaped_like(reader_.output("dk", args.dk), k_);
    p_.dv = shaped_like(reader_.output("dv", args.dv), v_);
    if (p_.batch == 0) call_.has_work = false;
    if (args.dsinks == nullptr) return;
    if (args_.sinks == nullptr) reject("dsinks is given, but forward has no sinks");
    const Operand& dsinks = reader_.output("dsinks", args.dsinks);
    dsinks.require_dtype(kF32);
    p_.dsinks = dsinks.vector(p_.heads_q, "Hq");
  }

 private:
  static rocd_view shaped_like(const Operand& gradient, const Operand& of) {
    gradient.require_dtype_of(of);
    gradient.require_shape(of.name, of.shape[0], of.shape[1], of.shape[2], of.shape[3]);
    return gradient.view();
  }

  static int64_t head_size(const Operand& tensor) {
    const int64_t size = tensor.shape[3];
    if (size >= 1 && size <= kMaxHeadSize) return size;
    reject("{} has head size {}; it must be from 1 to {}", tensor.name, size, kMaxHeadSize);
  }

  static int64_t length_bound(int64_t given, int64_t capacity, const char* name) {
    if (given < 0) reject("{} is {}; it must be 0 or more", name, given);
    return given == 0 ? capacity : std::min(given, capacity);
  }

  void add_feature(uint32_t feature) { call_.problem.features |= feature; }

  const Operand& indices(const char* name, const rocd_tensor* tensor) {
    const Operand& operand = reader_.input(name, tensor);
    operand.require_dtype(kI32);
    return operand;
  }

  [[gnu::noinline]] rocd_type converted_type() {
    add_feature(ROCD_FEATURE_CONVERTED_KV);
    for (const rocd_type type :
         {rocd_type{ROCD_TYPE_F16}, rocd_type{ROCD_TYPE_BF16}, rocd_type{ROCD_TYPE_E4M3FN}}) {
      if (k_.has_dtype(kDataTypes[type])) return type;
    }
    reject("k has type {}, but q has type {}; it must have q's, or f16, bf16 or f8_e4m3fn",
           k_.type_text(), q_.type_text());
  }

  void read_tensors() {
    call_.problem.type = q_.float_type(call_.problem.op);
    p_.kv_type = same_dtype(k_.dtype, q_.dtype) ? call_.problem.type : converted_type();
    v_.require_dtype_of(k_);
    out_.require_dtype_of(q_);
    q_.require_rank(4, 4, "(B, Hq, Sq, D)");
    k_.require_rank(4, 4, "(B, Hk, Sk, D)");
    v_.require_rank(4, 4, "(B, Hk, Sk, Dv)");
    p_.heads_q = q_.shape[1];
    p_.heads_k = k_.shape[1];
    p_.rows_q = q_.shape[2];
    p_.rows_k = k_.shape[2];
    p_.dim = head_size(q_);
    p_.dim_v = head_size(v_);
    if (std::max(p_.dim, p_.dim_v) > kUsualMaxHeadSize) add_feature(ROCD_FEATURE_LARGE_HEAD);
    if (k_.shape[3] != p_.dim) {
      reject("k has head size {}, but q has {}", k_.shape[3], p_.dim);
    }
    if (p_.heads_k == 0 ? p_.heads_q != 0 : p_.heads_q % p_.heads_k != 0) {
      reject("q has {} heads, which is not a multiple of k's {}", p_.heads_q, p_.heads_k);
    }
    v_.require_shape("k's (B, Hk, Sk) and Dv", k_.shape[0], p_.heads_k, p_.rows_k, p_.dim_v);
    out_.require_shape("(B, Hq, Sq, Dv)", q_.shape[0], p_.heads_q, p_.rows_q, p_.dim_v);
    p_.q = q_.view();
    p_.k = k_.view();
    p_.v = v_.view();
    p_.out = out_.view();
    if (args_.lse == nullptr) return;
    const Operand& lse = reader_.add("lse", args_.lse, forward_);
    lse.require_dtype(kF32);
    lse.require_shape("(B, Hq, Sq)", q_.shape[0], p_.heads_q, p_.rows_q);
    p_.lse = lse.view();
  }

  void read_queries() {
    p_.batch = q_.shape[0];
    p_.seq_q = p_.rows_q;
    if (args_.cu_seqlens_q == nullptr) return;
    if (args_.cu_seqlens_k == nullptr && args_.seqlens_k == nullptr) {
      reject("cu_seqlens_q is given, but neither cu_seqlens_k nor seqlens_k");
    }
    add_feature(ROCD_FEATURE_PACKED);
    q_.require_shape("with cu_seqlens_q, (1, Hq, total, D)", int64_t{1}, p_.heads_q, p_.rows_q,
                     p_.dim);
    const Operand& boundaries = indices("cu_seqlens_q", args_.cu_seqlens_q);
    p_.batch = std::max<int64_t>(boundaries.count - 1, 0);
    p_.cu_seqlens_q = boundaries.vector(p_.batch + 1, "sequences + 1");
    p_.seq_q = length_bound(args_.max_seqlen_q, p_.rows_q, "max_seqlen_q");
  }

  /// Returns the number of key positions that a bias or a mask spans.
  int64_t read_keys() {
    if (args_.cu_seqlens_k != nullptr) return read_packed_keys();
    int64_t positions = p_.rows_k;
    if (args_.block_table != nullptr) {
      positions = read_pages();
    } else if (k_.shape[0] != p_.batch) {
      reject("k has batch size {}, but {} has {}", k_.shape[0],
             args_.cu_seqlens_q != nullptr ? "cu_seqlens_q" : "q", p_.batch);
    }
    p_.seq_k = positions;
    if (args_.seqlens_k != nullptr) {
      add_feature(ROCD_FEATURE_LENGTHS);
      p_.seqlens_k = indices("seqlens_k", args_.seqlens_k).vector(p_.batch, "sequences");
      p_.seq_k = length_bound(args_.max_seqlen_k, positions, "max_seqlen_k");
    }
    return positions;
  }

  int64_t read_packed_keys() {
    if (args_.cu_seqlens_q == nullptr) {
      reject("cu_seqlens_k is given, but cu_seqlens_q is NULL");
    }
    if (args_.seqlens_k != nullptr || args_.block_table != nullptr) {
      reject("cu_seqlens_k and {} are both given; use one or the other",
             args_.seqlens_k != nullptr ? "seqlens_k" : "block_table");
    }
    k_.require_shape("with cu_seqlens_k, (1, Hk, total, D)", int64_t{1}, p_.heads_k, p_.rows_k,
                     p_.dim);
    p_.cu_seqlens_k =
        indices("cu_seqlens_k", args_.cu_seqlens_k).vector(p_.batch + 1, "as many as cu_seqlens_q");
    // Providers may rely on the two being one, which placeholders for NULL data would hide.
    if (args_.cu_seqlens_k == args_.cu_seqlens_q) p_.cu_seqlens_k = p_.cu_seqlens_q;
    p_.seq_k = length_bound(args_.max_seqlen_k, p_.rows_k, "max_seqlen_k");
    return p_.rows_k;
  }

  int64_t read_pages() {
    if (args_.seqlens_k == nullptr) {
      reject("block_table is given, but seqlens_k is NULL");
    }
    add_feature(ROCD_FEATURE_PAGED);
    const Operand& table = indices("block_table", args_.block_table);
    table.require_rank(2, 2, "(sequences, max pages)");
    table.require_shape("(sequences, max pages)", p_.batch, table.shape[1]);
    int64_t positions = 0;
    if (p_.rows_k == 0 || __builtin_mul_overflow(table.shape[1], p_.rows_k, &positions) ||
        positions > INT32_MAX) {
      reject(
          "k has page size {} and block_table has {} pages a sequence; a page must hold a key, and "
          "a sequence fewer than 2^31",
          p_.rows_k, table.shape[1]);
    }
    p_.block_table = table.view();
    p_.pages = k_.shape[0];
    return positions;
  }

  int64_t window(uint32_t bit, int64_t value, const char* name, const char* bit_name) const {
    if ((args_.present & bit) == 0) {
      if (value == 0) return ROCD_WINDOW_OPEN;
      reject("{} is {}, but args.present lacks {}", name, value, bit_name);
    }
    // Other libraries read -1 as "no limit", and the formula reads it as a shift: refuse to guess.
    if (value >= 0) return value;
    reject("{} is {}; it must be 0 or more, or absent for no limit", name, value);
  }

  static void check_diagonal(rocd_causal value, const char* name) {
    if (value >= ROCD_CAUSAL_NONE && value <= ROCD_CAUSAL_BOTTOM_RIGHT) return;
    reject("{} is {}; it must be a ROCD_CAUSAL_* value, from 0 to 2", name, value);
  }

  [[nodiscard]] bool is_bottom_right() const {
    return (args_.causal | args_.align) == ROCD_CAUSAL_BOTTOM_RIGHT;
  }

  void read_windows() {
    check_diagonal(args_.causal, "causal");
    check_diagonal(args_.align, "align");
    if ((args_.causal | args_.align) > ROCD_CAUSAL_BOTTOM_RIGHT) {
      reject("align and causal name different diagonals; leave align out, or make them agree");
    }
    int64_t left = window(ROCD_ATTENTION_HAS_WINDOW_LEFT, args_.window_left, "window_left",
                          "ROCD_ATTENTION_HAS_WINDOW_LEFT");
    int64_t right = window(ROCD_ATTENTION_HAS_WINDOW_RIGHT, args_.window_right, "window_right",
                           "ROCD_ATTENTION_HAS_WINDOW_RIGHT");
    if (args_.causal != ROCD_CAUSAL_NONE) right = 0;
    // A side that can hide nothing is open. That keeps windows small, and makes decoding unmasked.
    const bool bottom_right = is_bottom_right();
    if (left >= (bottom_right ? p_.seq_k : p_.seq_q) - 1) left = ROCD_WINDOW_OPEN;
    if (right >= (bottom_right ? p_.seq_q : p_.seq_k) - 1) right = ROCD_WINDOW_OPEN;
    p_.window_left = left;
    p_.window_right = right;
    if (left == ROCD_WINDOW_OPEN && right == ROCD_WINDOW_OPEN) return;
    add_feature(ROCD_FEATURE_MASK);
    // The last query of a bottom-right mask sees to the end of the keys.
    if (args_.block_table != nullptr && (left != ROCD_WINDOW_OPEN || !bottom_right)) {
      add_feature(ROCD_FEATURE_WINDOWED_PAGES);
    }
    p_.bottom_right = bottom_right ? 1 : 0;
  }

  [[nodiscard]] float factor(uint32_t bit, float value, float otherwise, const char* name,
                             const char* bit_name) const {
    if ((args_.present & bit) == 0) {
      if (value == 0) return otherwise;
      reject("{} is {}, but args.present lacks {}", name, value, bit_name);
    }
    if (std::isfinite(value)) return value;
    reject("{} is {}, but it must be finite", name, value);
  }

  void read_scales() {
    p_.scale = factor(ROCD_ATTENTION_HAS_SCALE, args_.scale, kDefaultScales[p_.dim], "scale",
                      "ROCD_ATTENTION_HAS_SCALE");
    p_.v_scale = 1;
    if ((args_.present & kKvScales) != 0 || args_.k_scale != 0 || args_.v_scale != 0) {
      read_kv_scales();
    }
  }

  [[gnu::noinline]] void read_kv_scales() {
    const float of_scores = p_.scale;
    p_.scale *= factor(ROCD_ATTENTION_HAS_K_SCALE, args_.k_scale, 1, "k_scale",
                       "ROCD_ATTENTION_HAS_K_SCALE");
    if (!std::isfinite(p_.scale)) {
      reject("k_scale is {} and scale is {}, but their product must be finite", args_.k_scale,
             of_scores);
    }
    p_.v_scale = factor(ROCD_ATTENTION_HAS_V_SCALE, args_.v_scale, 1, "v_scale",
                        "ROCD_ATTENTION_HAS_V_SCALE");
    if (p_.v_scale != 1) add_feature(ROCD_FEATURE_CONVERTED_KV);
  }

  [[nodiscard]] rocd_view like_scores(const Operand& operand, int64_t key_positions) const {
    return operand.broadcast("(B, Hq, Sq, Sk)", q_.shape[0], p_.heads_q, p_.rows_q, key_positions);
  }

  void read_mask(int64_t key_positions) {
    const Operand& mask = reader_.input("mask", args_.mask);
    mask.require_dtype(kBool);
    const rocd_view view = like_scores(mask, key_positions);
    if (mask.count == 0) return;
    add_feature(ROCD_FEATURE_BOOL_MASK);
    p_.mask = view;
  }

  void read_slopes() {
    const Operand& slopes = reader_.input("alibi_slopes", args_.alibi_slopes);
    slopes.require_dtype(kF32);
    const auto fits = [&](int back, int64_t size) {
      return slopes.size_from_end(back) == 1 || slopes.size_from_end(back) == size;
    };
    if (slopes.rank > 2 || !fits(0, p_.heads_q) || !fits(1, p_.batch)) {
      reject("alibi_slopes has shape {}, which does not broadcast to (sequences, Hq) = ({}, {})",
             slopes.shape_text(), p_.batch, p_.heads_q);
    }
    if (slopes.count == 0) return;
    const rocd_view last = slopes.broadcast("", 1, 1, p_.batch, p_.heads_q);
    add_feature(ROCD_FEATURE_ALIBI);
    p_.alibi_slopes = {last.data, {last.stride[2], last.stride[3]}};
    p_.bottom_right = is_bottom_right() ? 1 : 0;
  }

  void read_scores(int64_t key_positions) {
    if (args_.softcap != 0) {
      if (!std::isnormal(args_.softcap) || args_.softcap < 0) {
        reject("softcap is {}; it must be finite and above 0, or 0 for none", args_.softcap);
      }
      add_feature(ROCD_FEATURE_SOFTCAP);
      p_.softcap = args_.softcap;
    }
    if (args_.sinks != nullptr) {
      add_feature(ROCD_FEATURE_SINKS);
      const Operand& sinks = reader_.input("sinks", args_.sinks);
      sinks.require_dtype(kF32);
      p_.sinks = sinks.vector(p_.heads_q, "Hq");
    }
    p_.bias_type = call_.problem.type;
    if (args_.bias == nullptr) return;
    const Operand& bias = reader_.input("bias", args_.bias);
    if (!bias.has_dtype(kF32)) bias.require_dtype_of(q_);
    const rocd_view view = like_scores(bias, key_positions);
    if (bias.count == 0) return;
    add_feature(ROCD_FEATURE_BIAS);
    p_.bias = view;
    p_.bias_type = bias.float_type(call_.problem.op);
  }

  void read_dropout() {
    if (args_.dropout == nullptr) return;
    const rocd_dropout dropout = *InputStruct(args_.dropout, "dropout");
    if (!(dropout.probability >= 0 && dropout.probability < 1)) {
      reject("dropout.probability is {}; it must be at least 0 and below 1", dropout.probability);
    }
    if (dropout.probability == 0) return;
    add_feature(ROCD_FEATURE_DROPOUT);
    call_.dropout_mask_id = &args_.dropout->mask_id;
    p_.dropout = dropout.probability;
    p_.dropout_seed = dropout.seed;
    p_.dropout_offset = dropout.offset;
    if (dropout.device_offset == nullptr) return;
    add_feature(ROCD_FEATURE_DEVICE_OFFSET);
    const Operand& offset = reader_.input("device_offset", dropout.device_offset);
    offset.require_dtype(kI64);
    p_.dropout_device_offset = static_cast<const uint64_t*>(offset.vector(1, "one value").data);
  }

  Call& call_;
  OperandReader reader_;
  const rocd_attention_args& args_;
  bool forward_;
  rocd_attention_problem& p_;
  const Operand& q_;
  const Operand& k_;
  const Operand& v_;
  const Operand& out_;
};

[[gnu::noinline]] AttentionReader<kAnyRank> read_of_any_rank(Call& call,
                                                             const rocd_attention_args& args) {
  return {call, args};
}

}  // namespace

[[gnu::flatten]] void Call::read_attention_forward(const rocd_attention_args& given) {
  if (OperandReader::have_rank(4, given.q, given.k, given.v, given.out)) {
    const AttentionReader<4> reader(*this, given);
  } else {
    read_of_any_rank(*this, given);
  }
}

void Call::read_attention_backward(const rocd_attention_backward_args& given) {
  check_bits(given.reserved, 0, "args.reserved");
  const InputStruct forward(given.forward, "forward");
  read_of_any_rank(*this, *forward).read_gradients(given);
  const bool forward_ran = problem.as.attention.heads_q > 0 && problem.as.attention.rows_q > 0;
  if (dropout_mask_id != nullptr && *dropout_mask_id == 0 && has_work && forward_ran &&
      purpose == Purpose::kRun) {
    reject(
        "dropout.mask_id is 0; backward needs the value that rocd_attention_forward wrote there");
  }
}

}  // namespace rocd::impl
