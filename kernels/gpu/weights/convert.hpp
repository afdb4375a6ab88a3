// Importing, dequantizing and quantizing. The grids are (columns, rows, expert).
#pragma once

#include "common/round_to_nearest.hpp"
#include "gpu/weights/octets.hpp"

namespace rocd::impl::gpu {

struct PlainWeightsKernel {
  using Arguments = WeightsArguments;
  static constexpr int kThreads = kPlainThreads;
  using Shared = Nothing;
};

/// A thread for each group.
struct OrderColumns : PlainWeightsKernel {
  static ROCD_INLINE void run(const Arguments& arguments, Shared&) {
    const Index3 block = block_index(arguments.origin);
    const int64_t group = int64_t{block.x} * kThreads + thread_index();
    order_group(arguments.weights, arguments.layout, arguments.tiles, block.z, group);
  }
};

/// A thread for each row of each slice.
struct ImportTiles : PlainWeightsKernel {
  static ROCD_INLINE void run(const Arguments& arguments, Shared&) {
    const Index3 block = block_index(arguments.origin);
    const uint32_t slice = block.x * (kThreads / kTileHeight) + thread_index() / kTileHeight;
    if (slice * kSliceColumns >= arguments.layout.depth) return;
    import_slice(arguments.weights, arguments.weights.format, arguments.layout, arguments.tiles,
                 block.z, block.y * kTileHeight + thread_index() % kTileHeight,
                 slice * kSliceColumns);
  }
};

/// Adjacent lanes write adjacent octets. Rows count through all experts.
struct DecodeTiles : PlainWeightsKernel {
  static ROCD_INLINE void run(const Arguments& arguments, Shared&) {
    constexpr int kLanesInRow = kThreads / kDecodedRows;
    const Index3 block = block_index(arguments.origin);
    const auto n = static_cast<uint32_t>(arguments.weights.n);
    const uint32_t own_row = block.y * kDecodedRows + thread_index() / kLanesInRow;
    const uint32_t own_column = block.x * kDecodedColumns + thread_index() % kLanesInRow * kOctet;
    const auto row =
        static_cast<uint32_t>(arguments.first_row + min<int64_t>(own_row, arguments.rows - 1));
    const uint32_t column = min(own_column, arguments.depth - kOctet);

    // Pinned, since a multiplication fused with the conversion to f16 would round once, not twice.
    float values[kOctet] = {};
    with_octets(arguments.layout, [&]<CodeKind kCodes>() {
      const Octets<kCodes, 1> octets(arguments, row / n, row % n);
      octets.decode(octets.fetch(column), column, [&](int, const float (&weights)[kOctet]) {
#pragma unroll
        for (int i = 0; i < kOctet; ++i) values[i] = pinned(weights[i]);
      });
    });
    if (own_row >= arguments.rows || own_column != column) return;
    with_type(arguments.type, arguments.out.data, [&](auto* data) {
      write(arguments, data + offset_in(arguments.out, 0, own_row / n, own_row % n), row / n,
            column, values);
    });
  }

 private:
  template <class T>
  static ROCD_INLINE void write(const Arguments& arguments, T* row, uint32_t expert,
                                uint32_t column, const float (&values)[kOctet]) {
    const rocd_weight_matrix& weights = arguments.weights;
    const int64_t stride = arguments.out.stride[3];
    if (stride == 1 && weights.has_group_index == 0 && column + kOctet <= weights.k) {
      return store_narrowed<kOctet>(row + column, values);
    }
#pragma unroll
    for (uint32_t i = 0; i < kOctet; ++i) {
      if (column + i >= weights.k) break;
      row[source_column(weights, arguments.layout, arguments.tiles, expert, column + i) * stride] =
          narrow<T>(values[i]);
    }
  }
};

/// A thread for each group of kQuantizedRows rows, counted along the rows first.
struct EncodeGroups : PlainWeightsKernel {
  static ROCD_INLINE void run(const Arguments& arguments, Shared&) {
    const Index3 block = block_index(arguments.origin);
    const rocd_weight_matrix& out = arguments.weights;
    const auto groups = static_cast<uint32_t>(ceil_div(out.k, out.group_size));
    const uint32_t index = block.x * kThreads + thread_index();
    const auto read = [&](int64_t row, int64_t column) {
      float value = 0;
      with_type(arguments.type, arguments.out.data, [&](const auto* data) {
        value = widen(data[offset_in(arguments.out, 0, block.z, row, column)]);
      });
      return value;
    };
    const auto store_scale = [&](int64_t at, float scale) {
      with_type(out.stored_type, out.scales.data, [&]<class T>(T* data) {
        data[at] = narrow<T>(pinned(scale));
        scale = widen<T>(data[at]);
      });
      return scale;
    };
    const int64_t first_row = int64_t{index / groups} * kQuantizedRows;
    if (first_row < out.n)
      quantize_group(out, block.z, first_row, index % groups, read, store_scale);
  }
};

}  // namespace rocd::impl::gpu
