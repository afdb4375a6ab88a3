// The layouts and numbers of HIP's that only the Hip class needs.
#pragma once

#include <cstddef>

namespace rocd::impl::hip {

inline constexpr int kInvalidValue = 1;
inline constexpr int kNoDevice = 100;
inline constexpr int kInvalidDevice = 101;
inline constexpr int kCaptureImplicit = 906;
inline constexpr int kCaptureNone = 0;
inline constexpr int kAttributePageableMemoryAccess = 65;
inline constexpr int kMemoryTypeUnregistered = 0;  ///< From HIP 6. In HIP 5 this is pinned memory.

/// Byte offsets in hipDeviceProp_t, which starts with the name.
struct PropertyLayout {
  std::size_t size;
  std::size_t arch;
  std::size_t memory;
  std::size_t wave_size;
  std::size_t multiprocessors;
  std::size_t integrated;
};

inline constexpr std::size_t kPropertyTextSize = 256;
inline constexpr PropertyLayout kOldProperties = {792, 396, 256, 276, 336, 652};
inline constexpr PropertyLayout kR0600Properties = {1472, 1160, 288, 308, 388, 396};

/// hipPointerAttribute_t, with room to grow.
struct PointerAttributes {
  int type = 0;
  int device = 0;
  void* unused[15] = {};
};

}  // namespace rocd::impl::hip
