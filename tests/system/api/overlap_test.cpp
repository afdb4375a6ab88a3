#include "ops/overlap.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "ops/operand_reader.hpp"

namespace rocd::impl {
namespace {

struct Layout {
  Operand operand;
  std::multiset<uintptr_t> bytes;
};

Layout random_layout(std::mt19937& random) {
  int64_t shape[3], strides[3];
  for (int d = 0; d < 3; ++d) {
    shape[d] = 1 + static_cast<int64_t>(random() % 4);
    strides[d] = static_cast<int64_t>(random() % 24);
  }
  const auto size = static_cast<uint8_t>(1U << random() % 3);
  const uintptr_t start = 4096 + random() % 32 * size;
  Layout layout;
  layout.operand.read<kAnyRank>("x",
                                {.data = reinterpret_cast<void*>(start),
                                 .ndim = 3,
                                 .dtype = {ROCD_CODE_INT, static_cast<uint8_t>(8 * size), 1},
                                 .shape = shape,
                                 .strides = strides},
                                /*written=*/true);
  for (int64_t n = 0; n < layout.operand.count; ++n) {
    const int64_t offset = n % shape[0] * strides[0] + n / shape[0] % shape[1] * strides[1] +
                           n / shape[0] / shape[1] * strides[2];
    for (int byte = 0; byte < size; ++byte) layout.bytes.insert(start + offset * size + byte);
  }
  return layout;
}

TEST(Overlap, AgreesWithListingEveryByte) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable on purpose
  int interleaved = 0;
  for (int trial = 0; trial < 10'000; ++trial) {
    const Layout a = random_layout(random);
    const Layout b = random_layout(random);
    const std::set<uintptr_t> distinct(a.bytes.begin(), a.bytes.end());
    ASSERT_EQ(overlaps_itself(a.operand), distinct.size() != a.bytes.size()) << trial;
    const bool shared = std::ranges::any_of(b.bytes, [&](auto at) { return distinct.count(at); });
    ASSERT_EQ(overlap(a.operand, b.operand), shared) << trial;
    interleaved +=
        !shared && *a.bytes.begin() < *b.bytes.begin() && *b.bytes.begin() < *a.bytes.rbegin();
  }
  EXPECT_GT(interleaved, 100);
}

TEST(Overlap, SlicesOfALargeFusedBufferAreApart) {
  // (B, H, S, D) views of a (B, S, 3, H, D) buffer.
  const int64_t shape[] = {64, 32, 8192, 128};
  const int64_t strides[] = {int64_t{8192} * 3 * 4096, 128, 3 * 4096, 1};
  const auto slice = [&](uint64_t element) {
    Operand operand;
    operand.read<kAnyRank>("x", {nullptr, {}, 4, ROCD_DTYPE_F16, shape, strides, 2 * element},
                           /*written=*/true);
    return operand;
  };
  EXPECT_FALSE(overlap(slice(0), slice(4096)));
  EXPECT_FALSE(overlap(slice(8192), slice(0)));
  EXPECT_TRUE(overlap(slice(0), slice(4095)));
}

TEST(Plans, OneTensorWithoutDataIsStillOneTensor) {
  const int64_t shape[] = {1, 1, 8, 8};
  const rocd_tensor rows{nullptr, {ROCD_DEVICE_CPU, 0}, 4, ROCD_DTYPE_F16, shape};
  const rocd_tensor boundaries{nullptr, {ROCD_DEVICE_CPU, 0}, 1, ROCD_DTYPE_I32, shape + 2};
  const rocd_attention_args args{.struct_size = sizeof(args),
                                 .q = &rows,
                                 .k = &rows,
                                 .v = &rows,
                                 .out = &rows,
                                 .cu_seqlens_q = &boundaries,
                                 .cu_seqlens_k = &boundaries};
  const Call call(ROCD_OP_ATTENTION_FORWARD, &args, Purpose::kPlan);
  EXPECT_EQ(call.problem.as.attention.cu_seqlens_k.data,
            call.problem.as.attention.cu_seqlens_q.data);
}

TEST(Problems, TheDefaultScaleIsRoundedFromFloat64ForEveryHeadSize) {
  for (int64_t size = 1; size <= 512; ++size) {
    const int64_t shape[] = {1, 1, 1, size};
    const rocd_tensor head{nullptr, {ROCD_DEVICE_CPU, 0}, 4, ROCD_DTYPE_F32, shape};
    const rocd_attention_args args{sizeof args, 0, nullptr, &head, &head, &head, &head};
    EXPECT_EQ(Call(ROCD_OP_ATTENTION_FORWARD, &args, Purpose::kPlan).problem.as.attention.scale,
              static_cast<float>(1 / std::sqrt(static_cast<double>(size))));
  }
}

}  // namespace
}  // namespace rocd::impl
