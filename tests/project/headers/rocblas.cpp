#include "plain.hpp"
#include "providers/blas_common/column_major.hpp"
#include "providers/rocblas/api.hpp"

// After ours, since it wraps functions in macros.
#include <rocblas/rocblas.h>

namespace rocd::impl::rocblas {

SAME_AS_IN(Api, rocblas_create_handle)
SAME_AS_IN(Api, rocblas_destroy_handle)
SAME_AS_IN(Api, rocblas_set_stream)
SAME_AS_IN(Api, rocblas_set_pointer_mode)
SAME_AS_IN(Api, rocblas_set_atomics_mode)
SAME_AS_IN(Api, rocblas_gemm_strided_batched_ex)

static_assert(kF16 == rocblas_datatype_f16_r);
static_assert(kF32 == rocblas_datatype_f32_r);
static_assert(kF64 == rocblas_datatype_f64_r);
static_assert(kBf16 == rocblas_datatype_bf16_r);
static_assert(kScalarsOnHost == rocblas_pointer_mode_host);
static_assert(kAtomicsForbidden == rocblas_atomics_not_allowed);
static_assert(kAtomicsAllowed == rocblas_atomics_allowed);
static_assert(kStandardAlgorithm == rocblas_gemm_algo_standard);
static_assert(kSuccess == rocblas_status_success);
static_assert(kNotImplemented == rocblas_status_not_implemented);
static_assert(kInvalidSize == rocblas_status_invalid_size);
static_assert(kPerformanceDegraded == rocblas_status_perf_degraded);
static_assert(kInvalidValue == rocblas_status_invalid_value);
static_assert(kExcludedFromBuild == rocblas_status_excluded_from_build);
static_assert(int{blas::kNoTranspose} == rocblas_operation_none);
static_assert(int{blas::kTranspose} == rocblas_operation_transpose);

}  // namespace rocd::impl::rocblas
