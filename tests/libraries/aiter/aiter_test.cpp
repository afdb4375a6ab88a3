// What the command line cannot ask of the provider.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <deque>
#include <rocm_dispatch/rocm_dispatch.hpp>

#include "standin_hip.hpp"

#define HIP(name)                      \
  reinterpret_cast<decltype(&(name))>( \
      dlsym(dlopen("libamdhip64.so.6", RTLD_NOW | RTLD_NOLOAD), #name))

namespace rocd::test {
namespace {

constexpr int64_t kRows = 2, kHead = kRows * 128;
constexpr uint16_t kOne = 0x3f80, kTwo = 0x4000;

/// Two sequences of one head. With q and k of zeros, `out` is the mean of v, and dv that of dout.
class Aiter : public testing::Test {
 protected:
  Tensor tensor(int64_t batch_stride = kHead, std::array<uint16_t, 2> by_sequence = {}) {
    const Buffer& buffer = buffers.emplace_back(context, gpu(0), 2 * (batch_stride + kHead));
    for (const int sequence : {0, 1}) {
      const std::vector values(kHead, by_sequence[sequence]);
      check(rocd_copy(context.get(),
                      static_cast<uint16_t*>(buffer.data()) + sequence * batch_stride, gpu(0),
                      values.data(), cpu, 2 * kHead, stream.get()));
      stream.synchronize();
    }
    return buffer.view(bf16, {2, 1, kRows, 128}).with_strides({batch_stride, kHead, 128, 1});
  }

  /// `varied` is v and dout.
  AttentionBackward call_with(const Tensor& varied) {
    const Tensor zeros = tensor();
    const Tensor lse = buffers.emplace_back(context, gpu(0), kRows * 8).view(f32, {2, 1, kRows});
    const Tensor out = tensor();
    out_ = &buffers.back();
    const Tensor dq = tensor(), dk = tensor(), dv = tensor();
    dv_ = &buffers.back();
    return {{zeros, zeros, varied, out, lse}, varied, dq, dk, dv};
  }

  void expect_means() {
    std::vector<uint16_t> expected(kHead, kOne), got(2 * kHead);
    expected.resize(2 * kHead, kTwo);
    for (const Buffer* result : {out_, dv_}) {
      result->download(got.data(), stream.get());
      EXPECT_EQ(got, expected);
    }
  }

  Context context{{.flags = ROCD_CONTEXT_IGNORE_ENVIRONMENT,
                   .lib_path = TEST_DIR "/aiter/hsa",
                   .provider = "aiter",
                   .sysroot = TEST_DIR "/machines/aiter_gfx942",
                   .probe = ROCD_OFF,
                   .log_level = ROCD_LOG_OFF}};
  Stream stream{context, gpu(0)};
  CallOptions on_stream = {.stream = stream.get()};
  std::deque<Buffer> buffers;

 private:
  const Buffer *out_ = nullptr, *dv_ = nullptr;
};

TEST_F(Aiter, SequencesBeyond32BitOffsetsGetLaunchesOfTheirOwn) {
  const AttentionBackward call = call_with(tensor(int64_t{1} << 31, {kOne, kTwo}));
  context.run(call.forward, on_stream);
  context.run(call, on_stream);
  expect_means();
}

TEST_F(Aiter, ASequenceThatSpans2GiBIsDeclined) {
  AttentionBackward call = call_with(tensor(int64_t{1} << 31));
  call.forward.v = call.forward.v.with_strides({0, 0, int64_t{1} << 30, 1});
  EXPECT_THAT([&] { context.run(call.forward); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("v spans about 2 GiB")));
}

TEST_F(Aiter, OnlyForwardIsDeterministic) {
  const AttentionBackward call = call_with(tensor());
  on_stream.deterministic = true;
  context.run(call.forward, on_stream);
  EXPECT_THAT([&] { context.run(call, on_stream); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("atomics")));
  stream.synchronize();
}

TEST_F(Aiter, APreparedCallIsCapturedAndReplays) {
  const AttentionBackward call = call_with(tensor(kHead, {kOne, kTwo}));
  context.prepare(call.forward, on_stream);
  context.prepare(call, on_stream);
  void *graph = nullptr, *executable = nullptr;
  ASSERT_EQ(HIP(hipStreamBeginCapture)(stream.get(), standin_hip::kCaptureGlobal), 0);
  context.run(call.forward, on_stream);
  context.run(call, on_stream);
  ASSERT_EQ(HIP(hipStreamEndCapture)(stream.get(), &graph), 0);
  ASSERT_EQ(HIP(hipGraphInstantiate)(&executable, graph, nullptr, nullptr, 0), 0);
  ASSERT_EQ(HIP(hipGraphLaunch)(executable, stream.get()), 0);
  expect_means();
}

}  // namespace
}  // namespace rocd::test
