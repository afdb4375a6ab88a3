// The operations in plain float64, over host memory. Nothing here validates its arguments.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

namespace rocd::reference {

enum class Type { f64, f32, f16, bf16, i32, u8, boolean, e4m3 };

int64_t size_of(Type type);

/// The gap between 1 and the next value; 0 for integers.
double epsilon(Type type);

/// The nearest value of a floating-point type, ties to even.
double rounded(Type type, double value);

double load(Type type, const void* element);
void store(Type type, void* element, double value);

/// Up to four dimensions, with strides in elements. A vector has only stride[0].
struct View {
  const void* data = nullptr;  ///< Null if the operand is absent.
  Type type = Type::f32;
  std::array<int64_t, 4> stride = {1, 0, 0, 0};

  explicit operator bool() const { return data != nullptr; }
  [[nodiscard]] double get(int64_t i, int64_t j = 0, int64_t k = 0, int64_t l = 0) const;
  void set(const std::array<int64_t, 4>& index, double value) const;
};

// Each operation takes the type of its arithmetic. Any but f64 gives what a plain implementation in
// that type would: sums in f32, and every intermediate tensor rounded. Tolerances come from that.

/// Views are indexed (sequence, head, row, column), and `lse` has no column. Packed operands have
/// sequence stride 0; paged k and v are indexed (page, head, row in page, column).
struct Attention {
  int64_t batch = 1;  ///< The number of sequences.
  int64_t heads_q = 1, heads_k = 1;
  int64_t seq_q = 0, seq_k = 0;  ///< Ignored where a tensor gives the lengths.
  int64_t dim = 0, dim_v = 0;
  double scale = 1;
  double softcap = 0;
  /// Query i sees keys [d - window_left, d + window_right]; d is i, plus Sk - Sq if `bottom_right`.
  /// Causal is window_right 0.
  std::optional<int64_t> window_left, window_right;
  bool bottom_right = false;
  View q, k, v, out, lse, bias;
  View cu_seqlens_q, cu_seqlens_k, seqlens_k, sinks;
  View block_table;  ///< (sequence, page)
  int64_t page_size = 0;
  double dropout = 0;
  View kept;  ///< With dropout, 1 or 0 by (sequence, head, query, key), counted in the sequence.
  View dout, dq, dk, dv, dsinks;
  View mask;
  View alibi_slopes;  ///< (sequence, head)
  double k_scale = 1, v_scale = 1;
};

void attention(const Attention& problem, Type arithmetic = Type::f64);

/// Without `out` and `lse` it gives the true gradients. With them, it carries their rounding along,
/// as any implementation must.
void attention_backward(const Attention& problem, Type arithmetic = Type::f64);

/// out = alpha * a @ b + beta * c, with views indexed (batch 0, batch 1, row, column). `c` may be
/// `out`. An operand whose factor is 0 is not read.
struct Gemm {
  std::array<int64_t, 2> batch = {1, 1};
  int64_t m = 0, n = 0, k = 0;
  double alpha = 1, beta = 0;
  View a, b, c, out;
};

void gemm(const Gemm& problem, Type arithmetic = Type::f64);

enum class Format { nf4, fp4 };

/// The code of a value that has been scaled to [-1, 1].
uint8_t encode(Format format, float value);
float decode(Format format, uint8_t code);

/// The values at which `encode` moves to another code, other than FP4's change of sign.
std::vector<float> thresholds(Format format);

/// `count` values in bitsandbytes' format. The views are vectors.
struct Quantized {
  Format format = Format::nf4;
  int64_t count = 0;
  int64_t blocksize = 64;
  View packed = {nullptr, Type::u8};
  View absmax;  ///< f32, or u8 when nested.
  View nested_absmax, nested_map;
  int64_t nested_blocksize = 256;
  float nested_offset = 0;

  /// The decoded value, in f32.
  [[nodiscard]] float value(int64_t index) const;
};

/// `values` is a vector.
void quantize(const View& values, const Quantized& out);
void dequantize(const Quantized& weights, const View& values);

/// out = x @ W^T + bias, with W (n, k). x and out are indexed (row, column); bias is a vector.
struct Matmul4bit {
  int64_t m = 0, n = 0, k = 0;
  Quantized weights;
  View x, bias, out;
};

void matmul_4bit(const Matmul4bit& problem, Type arithmetic = Type::f64);

}  // namespace rocd::reference
