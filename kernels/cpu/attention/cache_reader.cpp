#include "cpu/attention/cache_reader.hpp"

#include <array>

#include "cpu/vector/elements.hpp"

namespace rocd::impl::cpu {
namespace {

constexpr int kPassRows = 4;
constexpr int kScoreKeys = 4;  // As many as add_four_sums takes.
// Keys that stay in the first-level cache between passes.
constexpr int64_t kSweepKeys = 16;

// A core draws half as much again from memory when it follows several addresses than one, so the
// keys of a whole tile are read as this many runs, side by side.
constexpr uint64_t kRuns = 4;
constexpr uint64_t kRunKeys = CacheReader::kTileKeys / kRuns;
// Past the latency of memory, but within the first-level cache.
constexpr int64_t kKeysAhead = 20;

constexpr bool is_whole(Span tile) { return tile.size() == CacheReader::kTileKeys; }

// When the key with this offset in `tile` is read.
constexpr uint64_t turn_of(Span tile, uint64_t key) {
  return is_whole(tile) ? key % kRunKeys * kRuns + key / kRunKeys : key;
}

// Calls visit(offset, turn) for the keys of a whole tile, in a form that compilers vectorise.
template <class Visit>
ROCD_INLINE void for_each_turn(Visit visit) {
  for (uint64_t step = 0; step < kRunKeys; ++step) {
    ROCD_UNROLL
    for (uint64_t run = 0; run < kRuns; ++run) visit(run * kRunKeys + step, step * kRuns + run);
  }
}

void order_by_turn(const float* __restrict from, float* __restrict to) {
  for_each_turn([&](uint64_t key, uint64_t turn) { to[turn] = from[key]; });
}

void order_by_key(const float* __restrict from, float* __restrict to) {
  for_each_turn([&](uint64_t key, uint64_t turn) { to[key] = from[turn]; });
}

// Columns of a tile, a whole number of vectors wide.
struct Part {
  const void* const* lines;
  int64_t keys, columns;
  int64_t prefetched_bytes;  // Of each key.
  // If given, `lines` are FP8. Each sweep of them is turned into f16 here, and is read from there.
  // Converting in registers instead takes a quarter longer on Zen 3, and as long again each pass.
  const void* const* converted = nullptr;
};

// Prefetches keys at the pace they are read, spread over the steps of each sweep.
class Lookahead {
 public:
  Lookahead(const Part& part, int64_t steps_per_sweep)
      : lines_(part.lines + kKeysAhead),
        bytes_(part.prefetched_bytes),
        per_step_(bytes_ == 0 ? 0 : (kSweepKeys << kFractionBits) / steps_per_sweep) {}

  ROCD_INLINE void step() {
    const int64_t first = due_ >> kFractionBits;
    due_ += per_step_;
    for (int64_t key = first; key < due_ >> kFractionBits; ++key) {
      for (int64_t byte = 0; byte < bytes_; byte += 2 * kCacheLine) {
        prefetch(lines_[key], byte);
        prefetch(lines_[key], byte + kCacheLine);
      }
    }
  }

 private:
  static constexpr int kFractionBits = 24;
  const void* const* lines_;
  int64_t bytes_, per_step_, due_ = 0;
};

// How many vectors of keys or columns a register tile of kRows has.
template <int kRows>
constexpr int kWidthFor = kRows * 4 <= kRegisters * 3 / 4 ? 4 : 2;

// sum(r, i) += a(r) * b(i). Only the shorter side is held in registers.
template <int kRows, int kWidth, class A, class B, class Sum>
ROCD_INLINE void add_outer_product(A a, B b, Sum sum) {
  if constexpr (kRows < kWidth) {
    add_outer_product<kWidth, kRows>(b, a, [&](int i, int r) -> Floats& { return sum(r, i); });
  } else {
    Floats held[kWidth];
    ROCD_UNROLL
    for (int i = 0; i < kWidth; ++i) held[i] = b(i);
    ROCD_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Floats factor = a(r);
      ROCD_UNROLL
      for (int i = 0; i < kWidth; ++i) sum(r, i) = mul_add(factor, held[i], sum(r, i));
    }
  }
}

// A product's `run` takes kRows rows and some keys, and steps the Lookahead `steps` times a sweep.
template <class T, int kRows>
struct Score {
  static int64_t steps(int64_t /*columns*/) { return kSweepKeys / kScoreKeys; }

  static void run(const Part& part, Span keys, Buffer<float> queries, Buffer<float> scores,
                  Lookahead& shared) {
    Lookahead lookahead = shared;
    const int64_t columns = part.columns;
    for (int64_t key = keys.begin; key < keys.end; key += kScoreKeys) {
      lookahead.step();
      Floats sums[kRows][kScoreKeys] = {};
      ROCD_UNROLL
      for (int first = 0; first < kScoreKeys; first += kWidthFor<kRows>) {
        const void* const* lines = part.lines + key + first;
        for (int64_t c = 0; c < columns; c += kLanes) {
          add_outer_product<kRows, kWidthFor<kRows>>(
              [&](int r) { return load(queries.row(r) + c); },
              [&](int j) { return load_real(static_cast<const T*>(lines[j]) + c); },
              [&](int r, int j) -> Floats& { return sums[r][first + j]; });
        }
      }
      ROCD_UNROLL
      for (int r = 0; r < kRows; ++r) add_four_sums(sums[r], scores.row(r) + key);
    }
    shared = lookahead;
  }
};

template <class T, int kRows>
struct Combine {
  static constexpr int kWidest = kWidthFor<kRows>;

  static int64_t steps(int64_t columns) {
    return columns / kLanes / kWidest + columns / kLanes % kWidest;
  }

  template <int kWidth>
  ROCD_INLINE static void add_columns(const void* const* lines, Span keys, int64_t column,
                                      Buffer<float> weights, Buffer<float> to) {
    Floats sums[kRows][kWidth] = {};
    for (int64_t key = keys.begin; key < keys.end; ++key) {
      const T* line = static_cast<const T*>(lines[key]) + column;
      add_outer_product<kRows, kWidth>([&](int r) { return splat(weights.row(r)[key]); },
                                       [&](int i) { return load_real(line + i * kLanes); },
                                       [&](int r, int i) -> Floats& { return sums[r][i]; });
    }
    ROCD_UNROLL
    for (int r = 0; r < kRows; ++r) {
      ROCD_UNROLL
      for (int i = 0; i < kWidth; ++i) {
        float* sum = to.row(r) + column + i * kLanes;
        store(load(sum) + sums[r][i], sum);
      }
    }
  }

  static void run(const Part& part, Span keys, Buffer<float> weights, Buffer<float> sums,
                  Lookahead& shared) {
    Lookahead lookahead = shared;
    const void* const* const lines = part.lines;
    const int64_t columns = part.columns;
    for (int64_t first = keys.begin; first < keys.end; first += kSweepKeys) {
      const Span sweep{first, std::min(first + kSweepKeys, keys.end)};
      int64_t column = 0;
      for (; column + kWidest * kLanes <= columns; column += kWidest * kLanes) {
        lookahead.step();
        add_columns<kWidest>(lines, sweep, column, weights, sums);
      }
      for (; column < columns; column += kLanes) {
        lookahead.step();
        add_columns<1>(lines, sweep, column, weights, sums);
      }
    }
    shared = lookahead;
  }
};

void convert_sweep(const Part& part, Span keys) {
  constexpr int kStep = kLanesOf<uint16_t>;
  const int64_t columns = part.columns;
  for (int64_t key = keys.begin; key < round_up(keys.end, kScoreKeys); ++key) {
    const auto* from = static_cast<const E4M3*>(part.lines[key]);
    auto* to = static_cast<uint16_t*>(const_cast<void*>(part.converted[key]));
    _Pragma("GCC unroll 4") for (int64_t c = 0; c < columns; c += kStep)
        store(load_as_reduced_f16(from + c), to + c);
  }
}

template <template <class, int> class Product, class T>
void multiply_in_passes(const Part& part, Buffer<float> a, Buffer<float> c, int64_t rows) {
  struct Pass {
    decltype(&Product<T, 1>::steps) steps;
    decltype(&Product<T, 1>::run) run;
  };
  static constexpr auto kPasses = []<int... kI>(std::integer_sequence<int, kI...>) {
    return std::array{Pass{&Product<T, kI + 1>::steps, &Product<T, kI + 1>::run}...};
  }(std::make_integer_sequence<int, kPassRows>{});
  const int64_t height = even_part(rows, kPassRows, 1);
  const auto pass_at = [&](int64_t row) { return kPasses[std::min(rows - row, height) - 1]; };

  int64_t steps = 0;
  for (int64_t row = 0; row < rows; row += height) steps += pass_at(row).steps(part.columns);
  Lookahead lookahead(part, steps);
  const int64_t stretch = height == rows && !part.converted ? part.keys : kSweepKeys;
  const Part read = part.converted ? Part{part.converted, part.keys, part.columns, 0} : part;
  for (int64_t first = 0; first < part.keys; first += stretch) {
    const Span keys{first, std::min(first + stretch, part.keys)};
    if (part.converted) convert_sweep(part, keys);
    for (int64_t row = 0; row < rows; row += height)
      pass_at(row).run(read, keys, a.at(row, 0), c.at(row, 0), lookahead);
  }
}

}  // namespace

CacheReader::CacheReader(const rocd_view& view, rocd_type type, int64_t columns, Arena& arena)
    : view_(view),
      columns_(columns),
      type_(type),
      in_place_(view.stride[3] == 1
                    ? round_down(columns, (type == ROCD_TYPE_E4M3FN ? 2 : 1) * kLanes)
                    : 0),
      lines_(arena.take<const void*>(2 * kTileKeys)),
      staged_lines_(arena.take<const void*>(2 * kTileKeys)),
      staging_(take_buffer<float>(arena, kTileKeys, columns - in_place_)),
      reordered_(take_buffer<float>(arena, kMostRows, kTileKeys)) {
  if (type != ROCD_TYPE_E4M3FN) return;
  const Buffer<uint16_t> sweep = take_buffer<uint16_t>(arena, kSweepKeys, in_place_);
  converted_lines_ = arena.take<const void*>(kTileKeys);
  for (int64_t key = 0; converted_lines_ && key < kTileKeys; ++key)
    converted_lines_[key] = sweep.row(key % kSweepKeys);
}

void CacheReader::announce(const Head& head, const SeenKeys& next) {
  const Span keys = next_ = next.span();
  const void** const lines = lines_ + kTileKeys;
  head.for_each_run(view_, keys, [&](const Matrix& run, int64_t offset, int64_t count) {
    const int64_t step = run.row_stride * type_bytes(run.type);
    for (int64_t j = 0; j < count; ++j)
      lines[turn_of(keys, offset + j)] = displaced(run.data, j * step);
  });
  next.for_each_gap([&](int64_t j) { lines[turn_of(keys, j)] = lines[0]; });
  // Scores and prefetching both run past the last key.
  std::fill(lines + keys.size(), lines + kTileKeys, lines[0]);
  if (in_place_ == columns_) return;
  const void** const staged = staged_lines_ + kTileKeys;
  for (int64_t j = 0; j < round_up(keys.size(), kScoreKeys); ++j)
    staged[turn_of(keys, j)] = staging_.row(std::min(j, keys.size() - 1));
  next.for_each_gap([&](int64_t j) { staged[turn_of(keys, j)] = staging_.data; });
}

void CacheReader::advance(const Head& head) {
  tile_ = next_;
  std::copy_n(lines_ + kTileKeys, kTileKeys, lines_);
  if (in_place_ == columns_) return;
  std::copy_n(staged_lines_ + kTileKeys, round_up(tile_.size(), kScoreKeys), staged_lines_);
  head.for_each_run(view_, tile_, [&](const Matrix& run, int64_t offset, int64_t count) {
    load_block(run.at(0, in_place_), count, columns_ - in_place_, staging_.at(offset, 0));
  });
}

// Calls visit(T{}, part, its first column).
template <class Visit>
void CacheReader::for_each_part(Visit visit) const {
  if (in_place_ > 0) {
    const Part part{lines_, tile_.size(), in_place_, columns_ * type_bytes(type_),
                    converted_lines_};
    with_element<float>(converted_lines_ ? ROCD_TYPE_F16 : type_,
                        [&](auto element) { visit(element, part, 0); });
  }
  if (in_place_ < columns_) {
    visit(float{}, Part{staged_lines_, tile_.size(), round_up(columns_ - in_place_, kLanes), 0},
          in_place_);
  }
}

void CacheReader::score(Buffer<float> queries, Buffer<float> scores, int64_t rows) const {
  const Buffer<float> by_turn = is_whole(tile_) ? reordered_ : scores;
  clear_block(by_turn, rows, tile_.size());
  for_each_part([&]<class T>(T, const Part& part, int64_t column) {
    multiply_in_passes<Score, T>(part, queries.at(0, column), by_turn, rows);
    // Only the first part can be converted.
    for (int64_t r = 0; part.converted && r < rows; ++r)
      scale_row(by_turn.row(r), tile_.size(), kE4m3Gain);
  });
  if (!is_whole(tile_)) return;
  for (int64_t r = 0; r < rows; ++r) order_by_key(by_turn.row(r), scores.row(r));
}

void CacheReader::combine(Buffer<float> weights, Buffer<float> sums, int64_t rows) const {
  if (is_whole(tile_)) {
    for (int64_t r = 0; r < rows; ++r) order_by_turn(weights.row(r), reordered_.row(r));
    weights = reordered_;
  }
  for_each_part([&]<class T>(T, const Part& part, int64_t column) {
    const auto scale_weights = [&](float factor) {
      for (int64_t r = 0; part.converted && r < rows; ++r)
        scale_row(weights.row(r), tile_.size(), factor);
    };
    scale_weights(kE4m3Gain);
    multiply_in_passes<Combine, T>(part, weights, sums.at(0, column), rows);
    if (in_place_ < columns_) scale_weights(1 / kE4m3Gain);
  });
}

}  // namespace rocd::impl::cpu
