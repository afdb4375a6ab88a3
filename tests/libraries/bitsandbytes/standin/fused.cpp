// The fused product of bitsandbytes 0.50, which looks for no errors.
#include "libraries/bitsandbytes/standin/library.hpp"

namespace standin {

STANDIN_EXPORT void cgemm_4bit_fp32(const float* x, const uint8_t* packed, const float* absmax,
                                    const uint8_t* absmax_codes, const float* absmax_map,
                                    const float* offset, float* out, const float* bias, int m,
                                    int n, int k, int blocksize, int format, void* stream) {
  require_aligned(x);
  require_aligned(packed);
  launch(stream, [=] {
    if (k % blocksize != 0) abort_with("Blocks cross rows");
    touch(x, int64_t{m} * k * 4, "x");
    touch(out, int64_t{m} * n * 4, "out");
    const bool nested = absmax_codes != nullptr;
    Quantized weights = weights_at(format == 1 ? Format::fp4 : Format::nf4, packed,
                                   nested ? nullptr : absmax, blocksize, int64_t{n} * k);
    if (nested) {
      touch(offset, 4, "the nested offset");
      weights.absmax = {absmax_codes, Type::u8};
      weights.nested_absmax = {absmax};
      weights.nested_map = {absmax_map};
      weights.nested_offset = *offset;
    }
    rocd::reference::matmul_4bit(
        {m, n, k, weights, {x, Type::f32, {k, 1}}, {bias}, {out, Type::f32, {n, 1}}});
  });
}

/// The real one misses the accuracy bound, so it is there only to be recognised by.
STANDIN_EXPORT void cgemm_4bit_fp16() { abort_with("The f16 product was called"); }

}  // namespace standin
