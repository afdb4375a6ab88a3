// bitsandbytes' 4-bit code books. Every figure is rounded straight from decimal to f32: going
// through a double moves four NF4 thresholds by one ulp, which changes codes.
#pragma once

namespace rocd::codebooks {

inline constexpr float kNf4Values[16] = {-1.0f,
                                         -0.6961928009986877f,
                                         -0.5250730514526367f,
                                         -0.39491748809814453f,
                                         -0.28444138169288635f,
                                         -0.18477343022823334f,
                                         -0.09105003625154495f,
                                         0.0f,
                                         0.07958029955625534f,
                                         0.16093020141124725f,
                                         0.24611230194568634f,
                                         0.33791524171829224f,
                                         0.44070982933044434f,
                                         0.5626170039176941f,
                                         0.7229568362236023f,
                                         1.0f};

// The code of value * (1 / absmax) is the number of thresholds that it strictly exceeds.
inline constexpr float kNf4Thresholds[15] = {
    -0.8480964004993439f,  -0.6106329262256622f,  -0.4599952697753906f,   -0.33967943489551544f,
    -0.23460740596055984f, -0.13791173323988914f, -0.045525018125772476f, 0.03979014977812767f,
    0.1202552504837513f,   0.2035212516784668f,   0.2920137718319893f,    0.3893125355243683f,
    0.5016634166240692f,   0.6427869200706482f,   0.8614784181118011f};

// Bit 3 is the sign. This is not the OCP E2M1 format.
inline constexpr float kFp4Values[16] = {
    0.0f,  0.005208333333f,  0.66666667f,  1.0f,  0.33333333f,  0.5f,  0.16666667f,  0.25f,
    -0.0f, -0.005208333333f, -0.66666667f, -1.0f, -0.33333333f, -0.5f, -0.16666667f, -0.25f};

// A magnitude that strictly exceeds n thresholds has the low bits kFp4CodeByMagnitude[n]. The
// thresholds are bitsandbytes' literals, not exact midpoints.
inline constexpr float kFp4Thresholds[7] = {0.00260417f, 0.0859375f, 0.20833333f, 0.29166667f,
                                            0.4166667f,  0.583333f,  0.8333333f};
inline constexpr unsigned char kFp4CodeByMagnitude[8] = {0, 1, 6, 7, 4, 5, 2, 3};

// The reciprocal of a subnormal absmax may overflow, so such a block is first scaled up, exactly.
inline constexpr float kTinyAbsmax = 0x1p-126f;
inline constexpr float kTinyBoost = 0x1p64f;

// The codes for +0, which fill an all-zero block and the spare nibble after an odd count.
inline constexpr unsigned char kNf4Zero = 7;
inline constexpr unsigned char kFp4Zero = 0;

}  // namespace rocd::codebooks
