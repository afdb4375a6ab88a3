// The operation suite shows that the mapping computes right; these, that it makes few calls.
#include "providers/blas_common/column_major.hpp"

#include <gmock/gmock.h>

namespace rocd::impl::blas {
namespace {

float memory[2];

/// Dense row-major (2, 3, 4, 5) @ (2, 3, 5, 6).
Problem batched() {
  Problem problem{.op = ROCD_OP_GEMM, .type = ROCD_TYPE_F32};
  problem.as.gemm = {.batch = {2, 3},
                     .m = 4,
                     .n = 6,
                     .k = 5,
                     .alpha = 1,
                     .a = {memory, {60, 20, 5, 1}},
                     .b = {memory, {90, 30, 6, 1}},
                     .out = {memory, {72, 24, 6, 1}}};
  return problem;
}

Gemm mapped(const Problem& problem) { return to_column_major(problem, kInt32Limit).value(); }

Reason refusal(const Problem& problem) {
  Reason reason;
  EXPECT_FALSE(to_column_major(problem, kInt32Limit, Why(reason)));
  return reason;
}

TEST(ColumnMajor, DenseBatchDimensionsBecomeOneCall) {
  const Gemm gemm = mapped(batched());
  EXPECT_THAT((std::vector{gemm.calls, gemm.batch, gemm.m, gemm.n, gemm.a.batch_stride}),
              testing::ElementsAre(1, 6, 6, 4, 30));
}

TEST(ColumnMajor, ASharedRightFactorMakesOneTallProduct) {
  Problem problem = batched();
  problem.as.gemm.b = {memory, {0, 0, 1, 5}};
  const Gemm gemm = mapped(problem);
  EXPECT_THAT((std::vector{gemm.calls, gemm.batch, gemm.n}), testing::ElementsAre(1, 1, 24));
  EXPECT_EQ(gemm.a.transpose, kTranspose);
}

TEST(ColumnMajor, TheShorterBatchDimensionIsLoopedOver) {
  Problem problem = batched();
  problem.as.gemm.batch[0] = 50;
  problem.as.gemm.b.stride[1] = 0;
  const Gemm gemm = mapped(problem);
  EXPECT_THAT((std::vector{gemm.calls, gemm.batch, gemm.out.batch_stride}),
              testing::ElementsAre(3, 50, 72));
}

TEST(ColumnMajor, DimensionsOfSizeOneGetALegalLeadingDimension) {
  Problem problem = batched();
  problem.as.gemm = {.batch = {1, 1},
                     .m = 1,
                     .n = 1,
                     .k = 7,
                     .alpha = 1,
                     .a = {memory, {0, 0, 0, 1}},
                     .b = {memory, {0, 0, 3, 0}},
                     .out = {memory, {}}};
  const Gemm gemm = mapped(problem);
  EXPECT_THAT((std::vector{gemm.a.ld, gemm.b.ld, gemm.out.ld}), testing::ElementsAre(3, 7, 1));
}

TEST(ColumnMajor, RefusalsNameTheOperandAndItsStrides) {
  Problem problem = batched();
  problem.as.gemm.beta = 1;
  problem.as.gemm.c = {memory + 1, {0, 0, 0, 1}};
  EXPECT_THAT(refusal(problem).message,
              testing::StartsWith("c has row stride 0 and column stride 1"));
  problem.as.gemm.a.stride[2] = 4;
  EXPECT_THAT(refusal(problem).message, testing::StartsWith("a has row stride 4"));
}

TEST(ColumnMajor, SizesStopAtTheLimit) {
  Problem problem = batched();
  problem.as.gemm.a.stride[2] = kInt32Limit;
  EXPECT_EQ(mapped(problem).b.ld, kInt32Limit);
  ++problem.as.gemm.a.stride[2];
  EXPECT_EQ(refusal(problem).message, "a size or stride is 2147483648, limit 2147483647");
}

}  // namespace
}  // namespace rocd::impl::blas
