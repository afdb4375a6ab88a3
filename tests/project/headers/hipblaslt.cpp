#include <hipblaslt/hipblaslt.h>

#include "plain.hpp"
#include "providers/blas_common/column_major.hpp"
#include "providers/hipblaslt/api.hpp"

namespace rocd::impl::hipblaslt {

SAME_AS_IN(Api, hipblasLtCreate)
SAME_AS_IN(Api, hipblasLtMatrixLayoutCreate)
SAME_AS_IN(Api, hipblasLtMatmulDescCreate)
SAME_AS_IN(Api, hipblasLtMatmulPreferenceCreate)
SAME_AS_IN(Api, hipblasLtDestroy)
SAME_AS_IN(Api, hipblasLtMatrixLayoutDestroy)
SAME_AS_IN(Api, hipblasLtMatmulDescDestroy)
SAME_AS_IN(Api, hipblasLtMatmulPreferenceDestroy)
SAME_AS_IN(Api, hipblasLtMatrixLayoutSetAttribute)
SAME_AS_IN(Api, hipblasLtMatmulDescSetAttribute)
SAME_AS_IN(Api, hipblasLtMatmulPreferenceSetAttribute)
SAME_AS_IN(Api, hipblasLtMatmulAlgoGetHeuristic)
SAME_AS_IN(Api, hipblasLtMatmul)

static_assert(kF32 == HIP_R_32F);
static_assert(kF16 == HIP_R_16F);
static_assert(kBf16 == HIP_R_16BF);
static_assert(kComputeF32 == HIPBLAS_COMPUTE_32F);
static_assert(kEpilogueBias == HIPBLASLT_EPILOGUE_BIAS);
static_assert(kDescriptorTransposeA == HIPBLASLT_MATMUL_DESC_TRANSA);
static_assert(kDescriptorTransposeB == HIPBLASLT_MATMUL_DESC_TRANSB);
static_assert(kDescriptorEpilogue == HIPBLASLT_MATMUL_DESC_EPILOGUE);
static_assert(kDescriptorBias == HIPBLASLT_MATMUL_DESC_BIAS_POINTER);
static_assert(kDescriptorBiasType == HIPBLASLT_MATMUL_DESC_BIAS_DATA_TYPE);
static_assert(kLayoutBatchCount == HIPBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
static_assert(kLayoutBatchStride == HIPBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
static_assert(kPreferenceWorkspace == HIPBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
static_assert(int{blas::kNoTranspose} == HIPBLAS_OP_N);
static_assert(int{blas::kTranspose} == HIPBLAS_OP_T);

using Theirs = hipblasLtMatmulHeuristicResult_t;
static_assert(sizeof(HeuristicResult) == sizeof(Theirs));
static_assert(sizeof(HeuristicResult::algorithm) == sizeof(Theirs::algo));
static_assert(offsetof(HeuristicResult, workspace_bytes) == offsetof(Theirs, workspaceSize));
static_assert(offsetof(HeuristicResult, status) == offsetof(Theirs, state));

}  // namespace rocd::impl::hipblaslt
