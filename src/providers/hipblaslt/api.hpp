// hipBLASLt's entry points from ROCm 6 on. Handles and enums are declared by their representation.
#pragma once

#include <cstddef>
#include <cstdint>

namespace rocd::impl::hipblaslt {

inline constexpr int kF32 = 0;
inline constexpr int kF16 = 2;
inline constexpr int kBf16 = 14;
inline constexpr int kComputeF32 = 2;
inline constexpr uint32_t kEpilogueBias = 4;

inline constexpr int kDescriptorTransposeA = 0;  // int32
inline constexpr int kDescriptorTransposeB = 1;  // int32
inline constexpr int kDescriptorEpilogue = 2;    // uint32
inline constexpr int kDescriptorBias = 3;        // pointer
inline constexpr int kDescriptorBiasType = 4;    // int32
inline constexpr int kLayoutBatchCount = 0;      // int32
inline constexpr int kLayoutBatchStride = 1;     // int64
inline constexpr int kPreferenceWorkspace = 1;   // uint64

struct HeuristicResult {
  uint64_t algorithm[3];
  std::size_t workspace_bytes;
  int status;
  float waves;
  int reserved[4];
};

struct Api {
  using Destroy = int(void* object);
  using SetAttribute = int(void* object, int attribute, const void* value, std::size_t bytes);

  int (*hipblasLtCreate)(void** handle);
  int (*hipblasLtMatrixLayoutCreate)(void** layout, int type, uint64_t rows, uint64_t columns,
                                     int64_t ld);
  int (*hipblasLtMatmulDescCreate)(void** descriptor, int compute_type, int scale_type);
  int (*hipblasLtMatmulPreferenceCreate)(void** preference);
  Destroy* hipblasLtDestroy;
  Destroy* hipblasLtMatrixLayoutDestroy;
  Destroy* hipblasLtMatmulDescDestroy;
  Destroy* hipblasLtMatmulPreferenceDestroy;
  SetAttribute* hipblasLtMatrixLayoutSetAttribute;
  SetAttribute* hipblasLtMatmulDescSetAttribute;
  SetAttribute* hipblasLtMatmulPreferenceSetAttribute;
  int (*hipblasLtMatmulAlgoGetHeuristic)(void* handle, void* descriptor, void* a, void* b, void* c,
                                         void* d, void* preference, int wanted,
                                         HeuristicResult* results, int* found);
  int (*hipblasLtMatmul)(void* handle, void* descriptor, const void* alpha, const void* a,
                         void* a_layout, const void* b, void* b_layout, const void* beta,
                         const void* c, void* c_layout, void* d, void* d_layout,
                         const void* algorithm, void* workspace, std::size_t workspace_bytes,
                         void* stream);
};

}  // namespace rocd::impl::hipblaslt
