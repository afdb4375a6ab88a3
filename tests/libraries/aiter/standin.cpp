// AITER's kernels, on the host. Like the real ones they check nothing, compute only the tiles that
// the grid covers, and have the faults that the real ones showed on AMD's emulator. They read their
// arguments by offset, so that they share nothing with the provider's structs.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "framework/reference/reference.hpp"

namespace {

namespace reference = rocd::reference;
using reference::Type;
using Row = std::vector<double>;

constexpr bool kIsGfx950 = std::string_view(STANDIN_ARCH) == "gfx950";

struct Kernel {
  explicit Kernel(std::string_view name) {
    const auto has = [&](std::string_view part) {
      return name.find(part) != std::string_view::npos;
    };
    backward = has("_bwd_");
    type = has("bf16") ? Type::bf16 : Type::f16;
    dim_v = has("hd64") ? 64 : 128;
    dim = has("hd192") ? 192 : dim_v;
    causal = has("causal");
    bottom_right = !backward || has("_br");
    packed = has("group");
    heads_first = has("192x128");
  }

  bool backward, causal, bottom_right, packed, heads_first;
  Type type;
  int64_t dim, dim_v;
};

/// One head of one sequence. Loads and stores beyond `range` are dropped.
struct Matrix {
  [[nodiscard]] void* at(int64_t row) const {
    const auto offset = static_cast<uint32_t>(row * stride);
    if (offset >= range) return nullptr;
    return reinterpret_cast<void*>((start + offset) / 4 * 4);
  }

  [[nodiscard]] Row read(int64_t row) const {
    Row values(columns);
    if (const reference::View view = {at(row), type}) {
      for (int64_t i = 0; i < columns; ++i) values[i] = view.get(i);
    }
    return values;
  }

  void write(int64_t row, const Row& values) const {
    if (const reference::View view = {at(row), type}) {
      for (int64_t i = 0; i < columns; ++i) view.set({i}, values[i]);
    }
  }

  uintptr_t start;
  uint32_t stride, range;
  Type type;
  int64_t columns;
};

double dot(const Row& a, const Row& b) {
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i];
  return sum;
}

void add(Row& sums, double factor, const Row& values) {
  for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += factor * values[i];
}

class Workgroup {
 public:
  Workgroup(const Kernel& kernel, const void* arguments, uint32_t head, uint32_t sequence)
      : kernel_(kernel),
        arguments_(static_cast<const char*>(arguments)),
        head_(head),
        kv_head_(head / number(kernel.backward ? 256 : 176)),
        batch_(kernel.packed ? 0 : sequence),
        queries_(kernel.backward ? span(sequence, 176, 592, 624) : span(sequence, 96, 432, 480)),
        keys_(kernel.backward ? span(sequence, 336, 608, 640) : span(sequence, 272, 448, 496)),
        scale_(get<float>(kernel.backward ? 144 : 80)) {}

  void run(int64_t index) const {
    const int64_t size = tile_size();
    const int64_t tiles = ((kernel_.backward ? keys_ : queries_).count + size - 1) / size;
    const bool pairs = kernel_.causal && !kernel_.heads_first;
    if (index >= (pairs ? (tiles + 1) / 2 : tiles)) return;
    const auto compute = kernel_.backward ? &Workgroup::backward : &Workgroup::forward;
    (this->*compute)(index * size);
    if (pairs && tiles - 1 - index > index) (this->*compute)((tiles - 1 - index) * size);
  }

 private:
  struct Span {
    int64_t first, count;
  };

  template <class T>
  [[nodiscard]] T get(int offset) const {
    T value;
    std::memcpy(&value, arguments_ + offset, sizeof value);
    return value;
  }

  [[nodiscard]] uint32_t number(int offset) const { return get<uint32_t>(offset); }

  [[nodiscard]] int64_t tile_size() const {
    if (kernel_.backward) return kIsGfx950 ? 256 : 192;
    return kernel_.dim == 128 ? 256 : 128;
  }

  [[nodiscard]] Span span(uint32_t sequence, int total, int lengths, int starts) const {
    if (!kernel_.packed) return {0, number(total)};
    const auto* cumulative = get<const int32_t*>(lengths);
    return {get<const int32_t*>(starts)[sequence], cumulative[sequence + 1] - cumulative[sequence]};
  }

  /// The arguments are offsets of a pointer and three strides.
  [[nodiscard]] Matrix matrix(int pointer, int row, int head, int batch, uint32_t own_head,
                              Span rows, int64_t columns) const {
    const uint32_t by_head = own_head * number(head), by_batch = batch_ * number(batch);
    auto range = static_cast<uint32_t>(rows.count * number(row));
    if (kernel_.backward && !kernel_.packed && number(row) >= number(head)) range -= by_head;
    return {get<uintptr_t>(pointer) + uint32_t{by_head + by_batch} + rows.first * number(row),
            number(row), range, kernel_.type, columns};
  }

  /// Of a dense f32 tensor that is shaped as the queries.
  [[nodiscard]] Matrix by_query(int pointer, int heads, int head_stride, int64_t columns) const {
    const int64_t offset =
        (int64_t{batch_} * number(heads) + head_) * number(head_stride) + 4 * queries_.first;
    return {get<uintptr_t>(pointer) + offset * columns, static_cast<uint32_t>(4 * columns),
            static_cast<uint32_t>(4 * columns * queries_.count), Type::f32, columns};
  }

  [[nodiscard]] bool sees(int64_t query, int64_t key) const {
    return !kernel_.causal ||
           key <= query + (kernel_.bottom_right ? keys_.count - queries_.count : 0);
  }

  [[nodiscard]] double logit(const Row& query, const Row& key) const {
    return scale_ > 0 ? static_cast<float>(dot(query, key)) * double{scale_} : NAN;
  }

  static std::vector<Row> read(const Matrix& matrix, int64_t rows) {
    std::vector<Row> all(rows);
    for (int64_t row = 0; row < rows; ++row) all[row] = matrix.read(row);
    return all;
  }

  void forward(int64_t first) const {
    const Matrix q = matrix(16, 112, 144, 160, head_, queries_, kernel_.dim);
    Matrix tile = q;
    tile.start += first / tile_size() * number(128);
    const Matrix out = matrix(0, 384, 400, 416, head_, queries_, 128);
    const auto k = read(matrix(32, 192, 208, 224, kv_head_, keys_, kernel_.dim), keys_.count);
    const auto v = read(matrix(48, 336, 352, 368, kv_head_, keys_, 128), keys_.count);
    for (int64_t row = first; row < std::min(first + tile_size(), queries_.count); ++row) {
      const Row query = tile.read(row - first);
      Row logits, sums(128);
      for (int64_t key = 0; key < keys_.count && sees(row, key); ++key) {
        logits.push_back(logit(query, k[key]));
      }
      const double highest = logits.empty() ? 0 : std::ranges::max(logits);
      double total = 0;
      for (const double each : logits) total += std::exp(each - highest);
      for (std::size_t key = 0; key < logits.size(); ++key) {
        add(sums, std::exp(logits[key] - highest) / total, v[key]);
      }
      if (std::abs(highest) > 1e9) total = 0, sums = Row(128);
      out.write(row, sums);
      if (number(256) != 0) by_query(64, 320, 464, 1).write(row, {highest + std::log(total)});
    }
  }

  void backward(int64_t first) const {
    if (queries_.count == 0) return;
    const int64_t dim = kernel_.dim, rows = queries_.count;
    const auto q = read(matrix(48, 240, 208, 224, head_, queries_, dim), rows);
    const auto dout = read(matrix(96, 480, 448, 464, head_, queries_, dim), rows);
    const auto lse = read(by_query(112, 384, 576, 1), rows),
               delta = read(by_query(128, 384, 576, 1), rows);
    const Matrix k = matrix(64, 304, 272, 288, kv_head_, keys_, dim);
    const Matrix v = matrix(80, 432, 400, 416, kv_head_, keys_, dim);
    const Matrix dq = by_query(0, 384, 576, dim);
    Matrix dk = matrix(16, 320, 496, 512, head_, keys_, dim);
    Matrix dv = matrix(32, 560, 528, 544, head_, keys_, dim);
    if (kIsGfx950 && kernel_.causal && kernel_.bottom_right && !kernel_.packed) {
      for (Matrix* each : {&dk, &dv}) each->range += first * each->stride;
    }

    std::vector<Row> dq_sums = read(dq, rows);
    for (int64_t key = first; key < first + tile_size(); ++key) {
      const Row own_k = k.read(key), own_v = v.read(key);
      Row dk_sums(dim), dv_sums(dim);
      for (int64_t row = 0; row < rows && key < keys_.count; ++row) {
        if (!sees(row, key)) continue;
        const double weight = std::exp(logit(q[row], own_k) - lse[row][0]);
        const double slope = weight * (dot(dout[row], own_v) - delta[row][0]) * scale_;
        add(dv_sums, weight, dout[row]);
        add(dk_sums, slope, q[row]);
        add(dq_sums[row], slope, own_k);
      }
      dk.write(key, dk_sums);
      dv.write(key, dv_sums);
    }
    for (int64_t row = 0; row < rows; ++row) dq.write(row, dq_sums[row]);
  }

  const Kernel& kernel_;
  const char* arguments_;
  uint32_t head_, kv_head_, batch_;
  Span queries_, keys_;
  float scale_;
};

}  // namespace

#pragma GCC visibility push(default)

extern "C" void* host_kernel_find(const char* name) {
  if (!std::string_view(name).starts_with("_ZN5aiter")) return nullptr;
  static std::mutex mutex;
  static auto& kernels = *new std::map<std::string, Kernel>;
  const std::scoped_lock lock(mutex);
  return &kernels.try_emplace(name, name).first->second;
}

extern "C" int host_kernel_launch(void* handle, const uint32_t grid[3], const uint32_t block[3],
                                  const void* arguments, std::size_t size) {
  const Kernel& kernel = *static_cast<const Kernel*>(handle);
  const bool has_eight_waves = !kernel.backward && kernel.dim == 128;
  if (size != (kernel.backward ? 704 : 656) || block[0] != (has_eight_waves ? 512 : 256)) return 1;
  int tile = 0, head = 1, sequence = 2;
  if (kernel.heads_first) tile = 1, head = 0;
  if (kernel.packed && !kernel.backward) tile = 2, head = 0, sequence = 1;
  for (uint32_t z = 0; z < grid[sequence]; ++z) {
    for (uint32_t y = 0; y < grid[head]; ++y) {
      for (uint32_t x = 0; x < grid[tile]; ++x) Workgroup(kernel, arguments, y, z).run(x);
    }
  }
  return 0;
}

#pragma GCC visibility pop
