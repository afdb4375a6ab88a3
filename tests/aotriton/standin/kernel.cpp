// The device's side of the stand-in. Like the real kernel it checks nothing: it acts on what it was
// compiled to assume, has each release's faults, and traps only outside allocated memory.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <string_view>
#include <vector>

#include "engine.hpp"
#include "reference/reference.hpp"
#include "standin_hip.hpp"

namespace standin_aotriton {
namespace {

namespace reference = rocd::reference;
using reference::Type;

constexpr int64_t kBlock = 16;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kInitialMaximum = -3.40282e38;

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

struct Sequence {
  int64_t index, batch;
  int64_t start_q, start_k;
  int64_t rows, keys;
  int64_t left, right;
};

struct Results {
  std::vector<double> out, lse;
};

class Kernel {
 public:
  explicit Kernel(const Forward& call)
      : call_(call),
        release_(call.release),
        packed_(call.cu_seqlens_q.data != nullptr),
        persistent_(call.masked && !packed_ && !release_.before(9)),
        sequences_(packed_ ? call.cu_seqlens_q.size[0] - 1 : call.q.size[0]),
        dim_(call.q.size[3]),
        dim_v_(release_.before(12) ? dim_ : call.v.size[3]) {}

  void run() {
    int32_t* counter = nullptr;
    if (persistent_) {
      const Matrix cell = {reinterpret_cast<uintptr_t>(call_.counter), Type::i32, 0};
      counter = static_cast<int32_t*>(cell.at(0, 0));
      tiles_to_skip_ = static_cast<uint32_t>(*counter);
    }
    for (int64_t index = 0; index < sequences_; ++index) {
      const Sequence sequence = sequence_at(index);
      if (sequence.rows <= 0) continue;
      for (int64_t head = 0; head < call_.q.size[1]; ++head) run_head(sequence, head);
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
      if (sequence.keys == 0 && sequence.rows >= kBlock && !release_.before(10)) {
        sequence.keys = kBlock;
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

  [[nodiscard]] Matrix lse_of(const Sequence& sequence, int64_t head) const {
    int64_t offset = (sequence.index * call_.q.size[1] + head) * call_.max_seqlen_q;
    if (packed_ && !release_.before(12)) {
      const Tensor& starts = call_.seq_strides_q.data ? call_.seq_strides_q : call_.cu_seqlens_q;
      offset = head * integer_at(starts, sequences_) + sequence.start_q;
    }
    return {as_if_aligned(call_.lse.data) + offset * sizeof(float), Type::f32, 1};
  }

  [[nodiscard]] std::vector<double> read_bias(const Sequence& sequence, int64_t head) const {
    // What 0.10's compiler fault does is not known. This one forgets the bias.
    if (!call_.bias.data || release_.minor == 10) return {};
    const int64_t batch = release_.before(8, 2) ? 0 : sequence.batch;
    const Matrix stored = matrix(call_.bias, batch, head, 0);
    std::vector<double> bias = stored.read(sequence.rows, sequence.keys);
    for (double& value : bias) {
      const double in_log2 = reference::rounded(stored.type, value * std::numbers::log2e);
      if (std::isinf(in_log2)) value = in_log2;
    }
    return bias;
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
                          .bias = view(bias, sequence.keys)});

    const bool gfx950 = std::string_view(standin_hip_arch()) == "gfx950";
    if (gfx950 && dim_ <= 16 && release_.before(12)) results.out[0] -= 0.5;
    // The assembly kernels' handling of such operands is not known, so this assumes the worst.
    const bool unusual = call_.scale <= 0 || keys.row_stride == 0 || call_.q.stride[2] == 0;
    if ((call_.may_use_assembly && unusual) || has_cue("write_zeros")) {
      std::ranges::fill(results.out, 0);
    }
    return results;
  }

  void run_head(const Sequence& sequence, int64_t head) {
    const Results results = compute(sequence, head);
    const Matrix out = matrix(call_.out, sequence.batch, head, sequence.start_q);
    const Matrix lse = lse_of(sequence, head);
    const bool writes_lse = call_.lse.data != nullptr || release_.before(9);
    const double base = release_.before(11) ? 1 : std::numbers::ln2;

    for (int64_t first = 0; first < sequence.rows; first += kBlock) {
      if (tiles_taken_++ < tiles_to_skip_) continue;
      const int64_t end = std::min(first + kBlock, sequence.rows);
      const bool keyless = end - 1 + sequence.right < 0 || first - sequence.left >= sequence.keys;
      // A block without keys is written by other code, which gets both of its bounds wrong.
      const bool shortcut = call_.masked && (keyless || sequence.keys == 0);
      const int64_t columns = shortcut ? compiled_head_size(call_) : dim_v_;
      const int64_t lse_end =
          shortcut ? std::min<int64_t>(first + kBlock, call_.max_seqlen_q) : end;
      for (int64_t row = first; row < end; ++row) {
        for (int64_t i = 0; i < columns; ++i) {
          out.write(row, i, shortcut ? 0 : results.out[row * dim_v_ + i]);
        }
      }
      for (int64_t row = first; writes_lse && row < lse_end; ++row) {
        const double log2_sum = shortcut ? kInfinity : results.lse[row] * std::numbers::log2e;
        lse.write(row, 0, std::max(log2_sum, kInitialMaximum) * base);
      }
      if (shortcut && persistent_) tiles_to_skip_ = std::numeric_limits<int64_t>::max();
    }
  }

  const Forward& call_;
  Release release_;
  bool packed_, persistent_;
  int64_t sequences_, dim_, dim_v_;
  int64_t tiles_taken_ = 0, tiles_to_skip_ = 0;
};

}  // namespace

void run_kernel(const Forward& call) {
  try {
    Kernel(call).run();
  } catch (const Trap&) {
    standin_hip_fail_work(standin_hip::kIllegalAddress);
  }
}

}  // namespace standin_aotriton
