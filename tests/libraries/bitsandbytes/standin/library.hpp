#pragma once

#include <cstdint>

#include "libraries/blas/standins/vendor.hpp"

extern "C" const int standin_release;  ///< 4902 for 0.49.2.

namespace standin {

using rocd::reference::Format;
using rocd::reference::Quantized;

/// Plain scales, after checking that the codes and scales are all in device memory.
Quantized weights_at(Format format, const uint8_t* packed, const float* absmax, int64_t blocksize,
                     int64_t count);

/// The products load 16 bytes at a time.
void require_aligned(const void* pointer);

}  // namespace standin
