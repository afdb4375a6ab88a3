#include "api/boundary.hpp"
#include "dispatch/dispatcher.hpp"
#include "ops/sized_struct.hpp"

using namespace rocd::impl;

namespace {

template <rocd_op kOp>
rocd_status run(const char* function, rocd_context* context, const void* args, void* stream) {
  return guarded_lightly(function, [&](CallingThread& thread) __attribute__((always_inline)) {
    thread.provider = "";
    thread.provider = run_call(resolve(context), Call(kOp, args, Purpose::kRun), stream).provider;
  });
}

}  // namespace

rocd_status rocd_attention_forward(rocd_context* context, const rocd_attention_args* args,
                                   void* stream) {
  return run<ROCD_OP_ATTENTION_FORWARD>(__func__, context, args, stream);
}

rocd_status rocd_attention_backward(rocd_context* context, const rocd_attention_backward_args* args,
                                    void* stream) {
  return run<ROCD_OP_ATTENTION_BACKWARD>(__func__, context, args, stream);
}

rocd_status rocd_gemm(rocd_context* context, const rocd_gemm_args* args, void* stream) {
  return run<ROCD_OP_GEMM>(__func__, context, args, stream);
}

rocd_status rocd_quantize_4bit(rocd_context* context, const rocd_quantize_4bit_args* args,
                               void* stream) {
  return run<ROCD_OP_QUANTIZE_4BIT>(__func__, context, args, stream);
}

rocd_status rocd_dequantize_4bit(rocd_context* context, const rocd_dequantize_4bit_args* args,
                                 void* stream) {
  return run<ROCD_OP_DEQUANTIZE_4BIT>(__func__, context, args, stream);
}

rocd_status rocd_matmul_4bit(rocd_context* context, const rocd_matmul_4bit_args* args,
                             void* stream) {
  return run<ROCD_OP_MATMUL_4BIT>(__func__, context, args, stream);
}

rocd_status rocd_prepare(rocd_context* context, rocd_op op, const void* args, void* stream,
                         rocd_plan* plan) {
  return guarded(__func__, [&] {
    rocd_plan unwanted{.struct_size = sizeof(unwanted)};
    const OutputStruct result(plan != nullptr ? plan : &unwanted, "plan");
    const Served served = prepare_call(resolve(context), Call(op, args, Purpose::kPlan), stream);
    result.fill({.provider = served.provider, .workspace_bytes = served.workspace_bytes});
  });
}
