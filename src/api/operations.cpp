#include "api/boundary.hpp"
#include "dispatch/dispatcher.hpp"
#include "ops/sized_struct.hpp"
#include "ops/weights/geometry.hpp"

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

// NOLINTBEGIN(bugprone-macro-parentheses): `Args` is a type.
#define ROCD_DEFINE(op, name, Args)                                                \
  rocd_status rocd_##name(rocd_context* context, const Args* args, void* stream) { \
    return run<op>(__func__, context, args, stream);                               \
  }
// NOLINTEND(bugprone-macro-parentheses)
ROCD_OPERATIONS(ROCD_DEFINE)

rocd_status rocd_imported_size(const rocd_weights* weights, uint64_t* bytes, int64_t* layout) {
  return guarded(__func__, [&] {
    const rocd_import_weights_args args{.struct_size = sizeof args, .weights = weights};
    const Call call(ROCD_OP_IMPORT_WEIGHTS, &args, Purpose::kSize);
    required(bytes, "bytes") = tile_layout(weights_of(call.problem)).bytes;
    required(layout, "layout") = layout_number(weights_of(call.problem));
  });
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
