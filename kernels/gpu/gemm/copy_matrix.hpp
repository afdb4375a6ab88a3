// Lays a broadcast or strided `c` out in `out`, for a BLAS that then adds its product in place.
#pragma once

#include "gpu/core/wave.hpp"

namespace rocd::impl::gpu {

struct CopyMatrix {
  using Arguments = CopyArguments;
  static constexpr int kThreads = kPlainThreads;
  using Shared = Nothing;

  static ROCD_INLINE void run(const Arguments& arguments, Shared&) {
    if (arguments.element_bytes == sizeof(uint16_t)) return copy<uint16_t>(arguments);
    if (arguments.element_bytes == sizeof(uint32_t)) return copy<uint32_t>(arguments);
    copy<uint64_t>(arguments);
  }

 private:
  /// The provider keeps a matrix's packs, and the batches, below 2^31.
  template <class T>
  static ROCD_INLINE void copy(const Arguments& arguments) {
    const Index3 block = block_index(arguments.origin);
    const uint32_t packs = static_cast<uint32_t>(arguments.rows) * arguments.packs;
    const auto inner = static_cast<uint32_t>(arguments.batch[1]);
    const uint32_t batches = static_cast<uint32_t>(arguments.batch[0]) * inner;
    for (uint32_t batch = block.y; batch < batches; batch += arguments.grid_y) {
      for (uint32_t pack = block.x * kThreads + thread_index(); pack < packs;
           pack += arguments.grid_x * kThreads) {
        const uint32_t row = pack / arguments.packs;
        const int64_t column = int64_t{pack % arguments.packs} * kPackSize<T>;
        const auto start = [&](const rocd_view& view) {
          return static_cast<T*>(view.data) +
                 offset_in(view, batch / inner, batch % inner, row, column);
        };
        copy_pack(start(arguments.to), start(arguments.from), arguments.from.stride[3],
                  static_cast<int>(min<int64_t>(kPackSize<T>, arguments.columns - column)));
      }
    }
  }

  template <class T>
  static ROCD_INLINE void copy_pack(T* to, const T* from, int64_t stride, int count) {
    if (count == kPackSize<T> && stride == 1) return store(to, load<Pack>(from));
    for (int i = 0; i < count; ++i) to[i] = from[i * stride];
  }
};

}  // namespace rocd::impl::gpu
