/* A provider that does nothing, so that a call to it costs only the dispatch. */
#include <rocm_dispatch/provider.h>

static rocd_status do_nothing(const rocd_problem* problem, const rocd_launch* launch,
                              rocd_reason* reason) {
  (void)problem, (void)launch, (void)reason;
  return ROCD_OK;
}

const rocd_provider rocd_provider_v1 = {
    .struct_size = sizeof(rocd_provider),
    .manifest = {.name = "nothing",
                 .version = "1",
                 .device_type = ROCD_DEVICE_CPU,
                 .operations = ROCD_BIT(ROCD_OP_ATTENTION_FORWARD) | ROCD_BIT(ROCD_OP_GEMM),
                 .types = ROCD_BIT(ROCD_TYPE_F32)},
    .launch = do_nothing,
};
