#include "cpu/core/matrix.hpp"

#include "cpu/vector/elements.hpp"

namespace rocd::impl::cpu {
namespace {

template <class T, class Real>
void load_rows(const Matrix& from, int64_t rows, int64_t columns, Buffer<Real> to) {
  constexpr int kStep = kLanesOf<Real>;
  const int64_t stride = from.column_stride;
  const int64_t whole = stride == 1 ? round_down(columns, kStep) : 0;
  for (int64_t r = 0; r < rows; ++r) {
    const T* source = static_cast<const T*>(from.data) + r * from.row_stride;
    Real* target = to.row(r);
    for (int64_t c = 0; c < whole; c += kStep) store(load_real(source + c), target + c);
    for (int64_t c = whole; c < columns; c += kStep) {
      T gathered[kStep] = {};
      const int64_t count = std::min<int64_t>(kStep, columns - c);
      for (int64_t i = 0; i < count; ++i) gathered[i] = source[(c + i) * stride];
      store(load_real(gathered), target + c);
    }
  }
}

// For a source whose columns are contiguous. `rows` is a whole number of vectors.
template <class T, class Real>
void load_transposing(const Matrix& from, int64_t rows, int64_t columns, Buffer<Real> to) {
  constexpr int kStep = kLanesOf<Real>;
  const int64_t stride = from.column_stride;
  for (int64_t c = 0; c < columns; c += kStep) {
    const T* source = static_cast<const T*>(from.data) + c * stride;
    const int64_t count = columns - c;
    for (int64_t r = 0; r < rows; r += kStep) {
      Vector<Real> square[kStep];
      ROCD_UNROLL
      for (int i = 0; i < kStep; ++i) {
        prefetch(source + r, (kStep + i) * stride * int64_t{sizeof(T)});
        square[i] = i < count ? load_real(source + i * stride + r) : Vector<Real>{};
      }
      transpose(square);
      ROCD_UNROLL
      for (int i = 0; i < kStep; ++i) store(square[i], to.row(r + i) + c);
    }
  }
}

// Through f16, a run at a time: a vector that is read back at once would wait for its store.
void load_e4m3_rows(const Matrix& from, int64_t rows, int64_t columns, Buffer<float> to) {
  constexpr int64_t kStep = kLanesOf<uint16_t>, kRun = 256;
  const int64_t stride = from.column_stride;
  uint16_t halves[kRun];
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t first = 0; first < columns; first += kRun) {
      const E4M3* source = static_cast<const E4M3*>(from.at(r, first).data);
      const int64_t count = std::min(kRun, columns - first);
      const int64_t whole = stride == 1 ? round_down(count, kStep) : 0;
      for (int64_t c = 0; c < whole; c += kStep) store(load_as_reduced_f16(source + c), halves + c);
      for (int64_t c = whole; c < count; c += kStep) {
        E4M3 gathered[kStep] = {};
        for (int64_t i = 0; i < std::min(kStep, count - c); ++i)
          gathered[i] = source[(c + i) * stride];
        store(load_as_reduced_f16(gathered), halves + c);
      }
      float* target = to.row(r) + first;
      for (int64_t c = 0; c < count; c += kLanes)
        store(load_f16(halves + c) * kE4m3Gain, target + c);
    }
  }
}

template <class T, class Real>
void store_rows(Buffer<Real> from, int64_t rows, int64_t columns, const Matrix& to) {
  constexpr int kStep = kLanesOf<Real>;
  const int64_t stride = to.column_stride;
  const int64_t whole = stride == 1 ? round_down(columns, kStep) : 0;
  for (int64_t r = 0; r < rows; ++r) {
    const Real* source = from.row(r);
    T* target = static_cast<T*>(to.data) + r * to.row_stride;
    for (int64_t c = 0; c < whole; c += kStep) store_real(load(source + c), target + c);
    for (int64_t c = whole; c < columns; c += kStep) {
      T rounded[kStep];
      store_real(load(source + c), rounded);
      const int64_t count = std::min<int64_t>(kStep, columns - c);
      for (int64_t i = 0; i < count; ++i) target[(c + i) * stride] = rounded[i];
    }
  }
}

}  // namespace

template <class Real>
void load_block(const Matrix& from, int64_t rows, int64_t columns, Buffer<Real> to) {
  if constexpr (std::is_same_v<Real, float>) {
    if (from.type == ROCD_TYPE_E4M3FN) return load_e4m3_rows(from, rows, columns, to);
  }
  const bool by_column = from.row_stride == 1 && from.column_stride != 1;
  const int64_t transposed = by_column ? round_down(rows, kLanesOf<Real>) : 0;
  with_element<Real>(from.type, [&]<class T>(T) {
    if (transposed > 0) load_transposing<T>(from, transposed, columns, to);
    load_rows<T>(from.at(transposed, 0), rows - transposed, columns, to.at(transposed, 0));
  });
}

template <class Real>
void store_block(Buffer<Real> from, int64_t rows, int64_t columns, const Matrix& to) {
  with_element<Real>(to.type, [&]<class T>(T) { store_rows<T>(from, rows, columns, to); });
}

template void load_block(const Matrix&, int64_t, int64_t, Buffer<float>);
template void load_block(const Matrix&, int64_t, int64_t, Buffer<double>);
template void store_block(Buffer<float>, int64_t, int64_t, const Matrix&);
template void store_block(Buffer<double>, int64_t, int64_t, const Matrix&);

}  // namespace rocd::impl::cpu
