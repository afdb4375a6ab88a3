// Uses the C++ header, and checks the answers.
#include <rocm_dispatch/rocm_dispatch.hpp>

#include <cstdio>

#define EXPECT(condition) \
  if (!(condition)) return std::fprintf(stderr, "line %d: not so: %s\n", __LINE__, #condition), 1

int main() {
  rocd_context_options settings{};
  settings.hermetic = ROCD_ON;
  const rocd::Context context(settings);
  EXPECT(context.devices().back().device.type == rocd::cpu.type);
  const rocd::Stream stream(context, rocd::cpu);
  rocd::CallOptions options;
  options.stream = stream.get();
  options.provider = "builtin-cpu";

  const float values[] = {1, 2, 3, 4};
  float out[4] = {};
  const rocd::Buffer input(context, rocd::cpu, sizeof values);
  input.upload(values);
  const rocd::Tensor a = input.view(rocd::f32, {2, 2});
  const rocd::Gemm gemm{a, a.transposed(), {}, rocd::Tensor(out, rocd::f32, {2, 2}), 2};
  EXPECT(context.prepare(gemm, options).provider == std::string("builtin-cpu"));
  EXPECT(context.run(gemm, options) == std::string("builtin-cpu"));
  stream.synchronize();
  EXPECT(out[0] == 10 && out[1] == 22 && out[2] == 22 && out[3] == 50);
  EXPECT(context.explain(gemm).find("\"chosen\"") != std::string::npos);

  rocd::Attention attention;
  attention.q = attention.k = attention.v = input.view(rocd::f32, {1, 1, 2, 2});
  attention.out = rocd::Tensor(out, rocd::f32, {1, 1, 2, 2});
  attention.scale = 0.0F;
  attention.causal = ROCD_CAUSAL_TOP_LEFT;
  context.run(attention);
  EXPECT(out[0] == 1 && out[1] == 2 && out[2] == 2 && out[3] == 3);

  unsigned char packed[2] = {};
  float absmax = 0;
  const rocd::Quantized weights{ROCD_FORMAT_NF4, 64, rocd::Tensor(packed, rocd::u8, {2}),
                                rocd::Tensor(&absmax, rocd::f32, {1})};
  context.run(rocd::Quantize4bit{a, weights});
  context.run(rocd::Dequantize4bit{weights, gemm.out});
  EXPECT(absmax == 4 && out[3] == 4);

  const bool mask[] = {false, true};
  attention.causal = ROCD_CAUSAL_NONE;
  attention.mask = rocd::Tensor(mask, rocd::boolean, {2});
  attention.v_scale = 2.0F;
  context.run(attention);
  EXPECT(out[0] == 6 && out[1] == 8 && out[2] == 6 && out[3] == 8);

  float row[32] = {6, -1, 2, 3}, restored[32] = {};
  unsigned char codes[16] = {}, scale = 0;
  rocd::Weights checkpoint{ROCD_WEIGHTS_MXFP4, 0, 1, 32};
  checkpoint.codes = rocd::Tensor(codes, rocd::u8, {1, 1, 16});
  checkpoint.scales = rocd::Tensor(&scale, rocd::e8m0, {1, 1});
  const rocd::Tensor x(row, rocd::f32, {1, 32});
  context.run(rocd::Quantize{x, checkpoint});
  const rocd::ImportedWeights imported(context, checkpoint);
  EXPECT(imported.bytes() == rocd::imported_size(checkpoint).bytes);
  context.run(rocd::Dequantize{imported.weights(), rocd::Tensor(restored, rocd::f32, {1, 32})});
  context.run(
      rocd::MatmulQuantized{x, imported.weights(), {}, {}, rocd::Tensor(out, rocd::f32, {1, 1})});
  EXPECT(restored[1] == -1 && out[0] == 50);

  try {
    context.run(rocd::Matmul4bit{});
  } catch (const rocd::Error& error) {
    EXPECT(error.status() == ROCD_INVALID_ARGUMENT);
    return 0;
  }
  return 1;
}
