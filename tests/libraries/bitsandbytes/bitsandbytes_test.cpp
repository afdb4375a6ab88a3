// Chunking, and the ways to bitsandbytes' exit(1) that only the host's HIP state opens.
#include <unistd.h>

#include <cstdio>

#include "libraries/blas/vendor_machine.hpp"
#include "providers/bitsandbytes/chunks.hpp"

namespace rocd {
namespace {

using namespace impl::bitsandbytes;
using testing::AllOf;
using testing::Each;
using testing::HasSubstr;

constexpr int64_t kTwoTo31 = int64_t{1} << 31;
constexpr int64_t kHugeCounts[] = {kTwoTo31 - 65536, kTwoTo31, kTwoTo31 + 65536};

TEST(Chunks, CoverTheRangeOnceOnBlockBoundaries) {
  for (const int64_t count :
       {int64_t{1}, kHugeCounts[0], kHugeCounts[1], kHugeCounts[2], 5 * kTwoTo31 + 1}) {
    int64_t next = 0;
    for (int64_t index = 0; index < chunk_count(count); ++index) {
      const Chunk chunk = chunk_at(count, index);
      EXPECT_EQ(chunk.start, next);
      EXPECT_EQ(chunk.start % 4096, 0);
      EXPECT_GT(chunk.count, 0);
      next += chunk.count;
    }
    EXPECT_EQ(next, count);
  }
}

TEST(Chunks, OnlyATileThatLacksScalesIsSetApart) {
  EXPECT_EQ(overreading_tail(2048, 64).count, 0);
  EXPECT_EQ(overreading_tail(2048 + 961, 64).count, 0);
  EXPECT_EQ(overreading_tail(2048 + 960, 64).count, 960);
  EXPECT_EQ(overreading_tail(2048 + 1, 512).start, 2048);
  EXPECT_EQ(overreading_tail(1, 1024).count, 0);
}

/// Two rows of 128 weights, each 2: code 15 with scale 2.
class Bitsandbytes : public VendorMachine {
 protected:
  Buffer packed = upload(std::vector<uint8_t>(128, 0xff));
  Buffer absmax = upload<float>({2, 2});
  Buffer values = upload(std::vector<float>(256, 1));
  Quantized weights{
      .blocksize = 128, .packed = packed.view(u8, {128}), .absmax = absmax.view(f32, {2})};
  Dequantize4bit dequantize{weights, values.view(f32, {256})};
  CallOptions options{.stream = stream.get(), .provider = "bitsandbytes"};
};

TEST_F(Bitsandbytes, HugeConversionsReachTheLibraryInChunks) {
  const std::string log = testing::TempDir() + "bitsandbytes-" + std::to_string(getpid());
  setenv("STANDIN_BITSANDBYTES_LOG", log.c_str(), 1);
  const Buffer wide(context, device, 2 * kHugeCounts[2]);
  const Buffer codes(context, device, kHugeCounts[2] / 2);
  const Buffer scales(context, device, kHugeCounts[2] / 128 * 4);
  const auto address = [](const Buffer& buffer) {
    return reinterpret_cast<int64_t>(buffer.data());
  };
  for (const int64_t count : kHugeCounts) {
    const Quantized huge{.blocksize = 128,
                         .packed = codes.view(u8, {count / 2}),
                         .absmax = scales.view(f32, {count / 128})};
    context.run(Dequantize4bit{huge, wide.view(bf16, {count})}, options);

    std::FILE* file = std::fopen(log.c_str(), "re");
    ASSERT_NE(file, nullptr);
    int64_t done = 0;
    for (int64_t call[4]; std::fread(call, sizeof call, 1, file) == 1; done += call[3]) {
      const int64_t start = done;
      EXPECT_THAT(call, testing::ElementsAre(address(wide) + 2 * start, address(codes) + start / 2,
                                             address(scales) + start / 128 * 4, testing::Gt(0)));
    }
    EXPECT_EQ(done, count);
    std::fclose(file);
    std::remove(log.c_str());
  }
  unsetenv("STANDIN_BITSANDBYTES_LOG");
}

TEST_F(Bitsandbytes, APendingErrorMovesTheCallOnAndStaysForTheHost) {
  options.provider = nullptr;
  EXPECT_STREQ(context.run(dequantize, options), "bitsandbytes");
  const Buffer fresh = upload(std::vector<float>(256));
  dequantize.out = fresh.view(f32, {256});
  HIP(standin_hip_set_last_error)(kHostError);
  EXPECT_STREQ(context.run(dequantize, options), "builtin-gpu");
  EXPECT_EQ(HIP(hipGetLastError)(), kHostError);
  EXPECT_THAT(download<float>(fresh), Each(2));
  EXPECT_STREQ(context.run(dequantize, options), "bitsandbytes");
}

TEST_F(Bitsandbytes, ACaptureThatTheHostHasSpoiledIsNotEntered) {
  context.prepare(dequantize, options);
  begin_capture();
  EXPECT_NE(HIP(hipStreamSynchronize)(stream.get()), 0);
  HIP(hipGetLastError)();
  EXPECT_NE(failure(dequantize, options), "");
  void* graph = nullptr;
  HIP(hipStreamEndCapture)(stream.get(), &graph);
}

TEST_F(Bitsandbytes, EachNestedOffsetIsPreparedOnceAndKeptForGraphs) {
  const Buffer codes = upload<uint8_t>({0, 1});
  const Buffer map = upload(std::vector<float>(256, 0.5));
  const Buffer out = upload(std::vector<float>(2));
  Matmul4bit product{
      .x = values.view(f32, {1, 128}), .weights = weights, .out = out.view(f32, {1, 2})};
  product.weights.absmax = codes.view(u8, {2});
  product.weights.nested_absmax = absmax.view(f32, {1});
  product.weights.nested_map = map.view(f32, {256});
  product.weights.nested_offset = 3;
  const Stream other(context, device);
  context.prepare(product, options);

  begin_capture();
  context.run(product, options);
  // New constants for another stream leave the capture valid.
  product.weights.nested_offset = 5;
  EXPECT_EQ(failure(product, {.stream = other.get(), .provider = options.provider}), "");
  product.weights.nested_offset = 7;
  EXPECT_THAT(failure(product, options), AllOf(HasSubstr("NOT_PREPARED"), HasSubstr("constants")));
  void* graph = end_capture();
  other.synchronize();

  context.run(product, options);
  EXPECT_THAT(download<float>(out), Each(128 * (0.5 * 2 + 7)));
  ASSERT_EQ(HIP(hipGraphLaunch)(graph, stream.get()), 0);
  EXPECT_THAT(download<float>(out), Each(128 * (0.5 * 2 + 3)));
}

}  // namespace
}  // namespace rocd
