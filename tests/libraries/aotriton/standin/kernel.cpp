// The device's side of the stand-in. Like the real kernel it checks nothing: it acts on what it was
// compiled to assume, has each release's faults, and traps only outside allocated memory.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <string_view>
#include <vector>

#include "engine.hpp"
#include "framework/reference/reference.hpp"
#include "standin_hip.hpp"

namespace standin_aotriton {
namespace {

namespace reference = rocd::reference;
using reference::Type;

constexpr int64_t kBlock = 16;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kInitialMaximum = -3.40282e38;

constexpr std::array<double, 512> kZeros{};

struct Trap {};

/// One head of one sequence, in device memory.
struct Matrix {
  [[nodiscard]] void* at(int64_t row, int64_t column) const {
    const int64_t bytes = reference::size_of(type);
    void* element = reinterpret_cast<void*>(start + (row * row_stride + column) * bytes);
    if (!standin_hip_is_device_range(element, bytes)) throw Trap{};
    return element;
  }

  [[nodiscard]] std::vector<double> read(int64_t rows, int64_t columns) const {
    std::vector<double> values(rows * columns);
    for (int64_t row = 0; row < rows; ++row) {
      static_cast<void>(at(row, columns - 1));
      const reference::View view = {at(row, 0), type};
      for (int64_t i = 0; i < columns; ++i) values[row * columns + i] = view.get(i);
    }
    return values;
  }

  void write(int64_t row, int64_t column, double value) const {
    reference::store(type, at(row, column), value);
  }

  void write_row(int64_t row, const double* values, int64_t columns) const {
    static_cast<void>(at(row, columns - 1));
    const reference::View view = {at(row, 0), type};
    for (int64_t i = 0; i < columns; ++i) view.set({i}, values[i]);
  }

  void write_rows(const std::vector<double>& values, int64_t columns) const {
    for (int64_t row = 0; row * columns < std::ssize(values); ++row) {
      write_row(row, &values[row * columns], columns);
    }
  }

  uintptr_t start;
  Type type;
  int64_t row_stride;
};

uintptr_t as_if_aligned(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer) / 16 * 16;
}

int64_t integer_at(const Tensor& tensor, int64_t index) {
  return *static_cast<int32_t*>(Matrix{as_if_aligned(tensor.data), Type::i32, 0}.at(0, index));
}

uint64_t word_at(const void* pointer) {
  const Matrix cell = {reinterpret_cast<uintptr_t>(pointer), Type::f64, 0};
  return *static_cast<uint64_t*>(cell.at(0, 0));
}

/// SplitMix64.
uint64_t mixed(uint64_t bits) {
  bits += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

double dot(const double* a, const double* b, int64_t count) {
  return std::inner_product(a, a + count, b, 0.0);
}

/// A build with a single head size runs that kernel on larger heads too.
int64_t columns_used(const Tensor& tensor) {
  if (has_cue("only_head_128")) return std::min<int64_t>(tensor.size[3], 128);
  if (has_cue("only_head_256")) return std::min<int64_t>(tensor.size[3], 256);
  return tensor.size[3];
}

struct Sequence {
  int64_t index, batch;
  int64_t start_q, start_k;
  int64_t rows, keys;
  int64_t left, right;
};

struct Results {
  std::vector<double> out, lse;
};

struct Gradients {
  std::vector<double> dq, dk, dv;
};

class Launch {
 public:
  Launch(Kernel kernel, const Call& call)
      : kernel_(kernel),
        call_(call),
        release_(call.release),
        packed_(call.cu_seqlens_q.data != nullptr),
        persistent_(kernel == Kernel::kForward && call.masked && !packed_ && !release_.before(9)),
        sequences_(packed_ ? call.cu_seqlens_q.size[0] - 1 : call.q.size[0]),
        dim_(columns_used(call.q)),
        dim_v_(release_.before(12) ? dim_ : columns_used(call.v)) {}

  void run() {
    int32_t* counter = nullptr;
    if (persistent_) {
      const Matrix cell = {reinterpret_cast<uintptr_t>(call_.counter), Type::i32, 0};
      counter = static_cast<int32_t*>(cell.at(0, 0));
      tiles_to_skip_ = static_cast<uint32_t>(*counter);
    }
    for (int64_t index = 0; index < sequences_; ++index) {
      const Sequence sequence = sequence_at(index);
      if (kernel_ == Kernel::kKeyGradients) {
        for (int64_t head = 0; sequence.keys > 0 && head < call_.k.size[1]; ++head) {
          write_key_gradients(sequence, head);
        }
        continue;
      }
      for (int64_t head = 0; sequence.rows > 0 && head < call_.q.size[1]; ++head) {
        if (kernel_ == Kernel::kForward) run_head(sequence, head);
        if (kernel_ == Kernel::kPreprocess) write_delta(sequence, head);
        if (kernel_ == Kernel::kQueryGradients) write_query_gradients(sequence, head);
      }
    }
    if (counter) *counter = static_cast<int32_t>(tiles_taken_ + 1);
  }

 private:
  [[nodiscard]] Sequence sequence_at(int64_t index) const {
    Sequence sequence = {index, index, 0, 0, call_.max_seqlen_q, call_.max_seqlen_k};
    if (packed_) {
      sequence.batch = 0;
      sequence.start_q = integer_at(call_.cu_seqlens_q, index);
      sequence.start_k = integer_at(call_.cu_seqlens_k, index);
      sequence.rows = integer_at(call_.cu_seqlens_q, index + 1) - sequence.start_q;
      sequence.keys = integer_at(call_.cu_seqlens_k, index + 1) - sequence.start_k;
      if (call_.seq_strides_q.data) {
        sequence.start_q = integer_at(call_.seq_strides_q, index);
        sequence.start_k = integer_at(call_.seq_strides_k, index);
      }
      // For a full block of queries, it takes no keys at all for one full block of them.
      if (kernel_ != Kernel::kKeyGradients && sequence.keys == 0 && sequence.rows >= kBlock &&
          !release_.before(10)) {
        sequence.keys = kBlock;
      }
      // The kernel for dk and dv does the same with the roles swapped.
      if (kernel_ == Kernel::kKeyGradients && sequence.rows == 0 && sequence.keys >= kBlock &&
          !release_.before(10)) {
        sequence.rows = kBlock;
      }
    }
    const auto is_causal = [](int32_t side) { return side == kTopLeft || side == kBottomRight; };
    const int64_t shift = call_.window_right == kBottomRight ? sequence.keys - sequence.rows : 0;
    sequence.left =
        !call_.masked || is_causal(call_.window_left) ? sequence.rows : call_.window_left;
    sequence.right = is_causal(call_.window_right) ? shift : call_.window_right;
    if (!call_.masked) sequence.right = sequence.keys;
    return sequence;
  }

  /// Every operand is taken to have q's type, an innermost stride of 1, and aligned rows.
  [[nodiscard]] Matrix matrix(const Tensor& tensor, int64_t batch, int64_t head,
                              int64_t row) const {
    const Type type = std::array{Type::f32, Type::f16, Type::bf16}[call_.q.dtype - 1];
    const int64_t multiple = release_.before(10) ? 16 : 8;
    const auto stride = [&](int axis) { return tensor.stride[axis] / multiple * multiple; };
    const int64_t offset = batch * stride(0) + head * stride(1) + row * stride(2);
    return {as_if_aligned(tensor.data) + offset * reference::size_of(type), type, stride(2)};
  }

  [[nodiscard]] Matrix per_row(const Tensor& tensor, const Sequence& sequence, int64_t head) const {
    int64_t offset = (sequence.index * call_.q.size[1] + head) * call_.max_seqlen_q;
    if (packed_ && !release_.before(12)) {
      const Tensor& starts = call_.seq_strides_q.data ? call_.seq_strides_q : call_.cu_seqlens_q;
      offset = head * integer_at(starts, sequences_) + sequence.start_q;
    }
    return {as_if_aligned(tensor.data) + offset * sizeof(float), Type::f32, 1};
  }

  [[nodiscard]] std::vector<double> read_bias(const Sequence& sequence, int64_t head) const {
    // What 0.10's compiler fault does is not known. This one forgets the bias.
    if (!call_.bias.data || release_.minor == 10) return {};
    const int64_t batch = release_.before(8, 2) ? 0 : sequence.batch;
    const Matrix stored = matrix(call_.bias, batch, head, 0);
    std::vector<double> bias = stored.read(sequence.rows, sequence.keys);
    const Type scaled_in = release_.before(14) ? stored.type : Type::f32;
    const double log2e = reference::rounded(scaled_in, std::numbers::log2e);
    for (double& value : bias) {
      value = reference::rounded(scaled_in, value * log2e) * std::numbers::ln2;
    }
    return bias;
  }

  /// 1 or 0 for each row and key. The counters are the real ones; the generator is not.
  [[nodiscard]] std::vector<double> draw_mask(const Sequence& sequence, int64_t head) const {
    if (call_.dropout <= 0) return {};
    const int64_t per_draw = release_.before(10) ? 8 : 4;
    const int64_t pitch = (call_.max_seqlen_k + per_draw - 1) / per_draw;
    const uint64_t key = mixed(word_at(call_.seed));
    const uint64_t first = word_at(call_.offset1) + call_.offset2 +
                           (sequence.index * call_.q.size[1] + head) * call_.max_seqlen_q * pitch;
    std::vector<double> kept(sequence.rows * sequence.keys);
    for (int64_t at = 0; at < std::ssize(kept); ++at) {
      const int64_t i = at / sequence.keys, j = at % sequence.keys;
      const uint64_t bits = mixed(mixed(first + i * pitch + j / per_draw) + key + j % per_draw);
      kept[at] = static_cast<double>(bits) * 0x1p-64 > call_.dropout;
    }
    return kept;
  }

  [[nodiscard]] Results compute(const Sequence& sequence, int64_t head) const {
    const int64_t kv_head = release_.before(8) ? head : head / (call_.q.size[1] / call_.k.size[1]);
    const Matrix keys = matrix(call_.k, sequence.batch, kv_head, sequence.start_k);
    Matrix values = matrix(call_.v, sequence.batch, kv_head, sequence.start_k);
    if (release_.minor == 10) values.row_stride = keys.row_stride;

    const auto q =
        matrix(call_.q, sequence.batch, head, sequence.start_q).read(sequence.rows, dim_);
    const auto k = keys.read(sequence.keys, dim_);
    const auto v = values.read(sequence.keys, dim_v_);
    Results results = {std::vector<double>(sequence.rows * dim_v_),
                       std::vector<double>(sequence.rows)};
    // The provider prepares a kernel by running it on zeros, and reads none of the results.
    if (std::ranges::count(v, 0) == std::ssize(v)) return results;
    const auto bias = read_bias(sequence, head);
    const auto kept = draw_mask(sequence, head);
    const auto view = [](const std::vector<double>& matrix, int64_t columns) {
      return reference::View{matrix.data(), Type::f64, {0, 0, columns, 1}};
    };
    reference::attention({.seq_q = sequence.rows,
                          .seq_k = sequence.keys,
                          .dim = dim_,
                          .dim_v = dim_v_,
                          .scale = call_.scale,
                          .window_left = sequence.left,
                          .window_right = sequence.right,
                          .q = view(q, dim_),
                          .k = view(k, dim_),
                          .v = view(v, dim_v_),
                          .out = view(results.out, dim_v_),
                          .lse = view(results.lse, 1),
                          .bias = view(bias, sequence.keys),
                          .dropout = call_.dropout,
                          .kept = view(kept, sequence.keys)});

    const bool gfx950 = std::string_view(standin_hip_arch()) == "gfx950";
    if (gfx950 && dim_ <= 16 && release_.before(12)) results.out[0] -= 0.5;
    // The other backends' handling of such operands, and of that GPU, is not trusted, so this
    // assumes the worst.
    const bool unusual = gfx950 || call_.bias.data || call_.scale <= 0 || keys.row_stride == 0 ||
                         call_.q.stride[2] == 0;
    if ((call_.may_use_other_backend && unusual) || has_cue("write_zeros")) {
      std::ranges::fill(results.out, 0);
    }
    return results;
  }

  void run_head(const Sequence& sequence, int64_t head) {
    const Results results = compute(sequence, head);
    const Matrix out = matrix(call_.out, sequence.batch, head, sequence.start_q);
    const Matrix lse = per_row(call_.lse, sequence, head);
    const bool writes_lse = call_.lse.data != nullptr || release_.before(9);
    const double base = release_.before(11) ? 1 : std::numbers::ln2;

    for (int64_t first = 0; first < sequence.rows; first += kBlock) {
      if (tiles_taken_++ < tiles_to_skip_) continue;
      const int64_t end = std::min(first + kBlock, sequence.rows);
      const bool keyless = end - 1 + sequence.right < 0 || first - sequence.left >= sequence.keys;
      // A block without keys is written by other code, which gets its bounds wrong.
      const bool shortcut = call_.masked && (keyless || sequence.keys == 0);
      const int64_t columns = shortcut ? compiled_head_size(call_) : dim_v_;
      const int64_t lse_end = shortcut && release_.before(14)
                                  ? std::min<int64_t>(first + kBlock, call_.max_seqlen_q)
                                  : end;
      for (int64_t row = first; row < end; ++row) {
        out.write_row(row, shortcut ? kZeros.data() : &results.out[row * dim_v_], columns);
      }
      for (int64_t row = first; writes_lse && row < lse_end; ++row) {
        const double log2_sum = shortcut ? kInfinity : results.lse[row] * std::numbers::log2e;
        lse.write(row, 0, std::max(log2_sum, kInitialMaximum) * base);
      }
      if (shortcut && persistent_ && release_.before(14))
        tiles_to_skip_ = std::numeric_limits<int64_t>::max();
    }
  }

  void write_delta(const Sequence& sequence, int64_t head) const {
    const int64_t rows = std::min(sequence.rows, call_.out.size[2]);
    const auto out = matrix(call_.out, sequence.batch, head, sequence.start_q).read(rows, dim_v_);
    const auto dout = matrix(call_.dout, sequence.batch, head, sequence.start_q).read(rows, dim_v_);
    const Matrix delta = per_row(call_.delta, sequence, head);
    for (int64_t i = 0; i < rows; ++i) {
      delta.write(i, 0, dot(&out[i * dim_v_], &dout[i * dim_v_], dim_v_));
    }
  }

  /// Adds one query head's gradients. Its weights come from LSE, by the kernels' own f32 formula.
  void differentiate(const Sequence& sequence, int64_t head, Gradients& sums) const {
    const auto [index, batch, start_q, start_k, rows, keys, left, right] = sequence;
    const int64_t kv_head = head / (call_.q.size[1] / call_.k.size[1]);
    const auto v = matrix(call_.v, batch, kv_head, start_k).read(keys, dim_v_);
    if (std::ranges::count(v, 0) == std::ssize(v) || has_cue("write_zeros")) return;
    // Left to choose, it may take the fused kernel, which reads dout with the strides of out.
    Tensor stored_dout = call_.may_use_other_backend ? call_.out : call_.dout;
    stored_dout.data = call_.dout.data;
    const auto dout = matrix(stored_dout, batch, head, start_q).read(rows, dim_v_);
    const auto q = matrix(call_.q, batch, head, start_q).read(rows, dim_);
    const auto k = matrix(call_.k, batch, kv_head, start_k).read(keys, dim_);
    const auto lse = per_row(call_.lse, sequence, head).read(rows, 1);
    const auto delta = per_row(call_.delta, sequence, head).read(rows, 1);
    const auto kept = draw_mask(sequence, head);
    const bool wrong_head = kernel_ == Kernel::kKeyGradients && release_.before(12);
    std::vector<double> bias(rows * keys);
    if (call_.bias.data) {
      bias = matrix(call_.bias, batch, wrong_head ? kv_head : head, 0).read(rows, keys);
    }

    constexpr float kLog2e = std::numbers::log2e_v<float>;
    for (int64_t at = 0; at < rows * keys; ++at) {
      const int64_t i = at / keys, j = at % keys;
      const bool seen = j >= i - left && j <= i + right;
      const bool scales_first = !release_.before(15);
      if (scales_first && !seen) continue;
      auto product = static_cast<float>(seen ? dot(&q[i * dim_], &k[j * dim_], dim_) : -kInfinity);
      if (scales_first) product *= call_.scale;
      const float later_scale = scales_first ? 1 : call_.scale;
      if (call_.bias.data) product += static_cast<float>(bias[at]) * (1 / later_scale);
      const float log2_sum = static_cast<float>(lse[i]) * (release_.before(11) ? 1 : kLog2e);
      const double weight = std::exp2(std::fma(later_scale * kLog2e, product, -log2_sum));
      if (weight == 0 || (!seen && call_.scale == 0)) continue;
      const double factor = kept.empty() ? 1 : kept[at] / (1 - call_.dropout);
      const double of_product =
          weight * (factor * dot(&dout[i * dim_v_], &v[j * dim_v_], dim_v_) - delta[i]) *
          call_.scale;
      for (int64_t d = 0; d < dim_; ++d) {
        sums.dq[i * dim_ + d] += of_product * k[j * dim_ + d];
        sums.dk[j * dim_ + d] += of_product * q[i * dim_ + d];
      }
      for (int64_t d = 0; d < dim_v_; ++d) {
        sums.dv[j * dim_v_ + d] += weight * factor * dout[i * dim_v_ + d];
      }
    }
  }

  [[nodiscard]] Gradients zero_gradients(const Sequence& sequence) const {
    return {std::vector<double>(sequence.rows * dim_), std::vector<double>(sequence.keys * dim_),
            std::vector<double>(sequence.keys * dim_v_)};
  }

  void write_key_gradients(const Sequence& sequence, int64_t kv_head) const {
    const int64_t group = call_.q.size[1] / call_.k.size[1];
    Gradients sums = zero_gradients(sequence);
    for (int64_t i = 0; i < group; ++i) differentiate(sequence, kv_head * group + i, sums);
    matrix(call_.dk, sequence.batch, kv_head, sequence.start_k).write_rows(sums.dk, dim_);
    matrix(call_.dv, sequence.batch, kv_head, sequence.start_k).write_rows(sums.dv, dim_v_);
  }

  void write_query_gradients(const Sequence& sequence, int64_t head) const {
    Gradients sums = zero_gradients(sequence);
    differentiate(sequence, head, sums);
    matrix(call_.dq, sequence.batch, head, sequence.start_q).write_rows(sums.dq, dim_);
    // Any stride, and not its pointer, asks for the bias's gradient.
    const int64_t* stride = call_.dbias.stride;
    if (call_.bias.data && (stride[0] | stride[1] | stride[2]) != 0) {
      matrix(call_.dbias, sequence.batch, head, 0).write(0, 0, 0);
    }
  }

  Kernel kernel_;
  const Call& call_;
  Release release_;
  bool packed_, persistent_;
  int64_t sequences_, dim_, dim_v_;
  int64_t tiles_taken_ = 0, tiles_to_skip_ = 0;
};

}  // namespace

void run_kernel(Kernel kernel, const Call& call) {
  try {
    Launch(kernel, call).run();
  } catch (const Trap&) {
    standin_hip_fail_work(standin_hip::kIllegalAddress);
  }
}

}  // namespace standin_aotriton
