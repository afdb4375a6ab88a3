#include "variant_provider.h"

ROCD_API struct Forwarding rocd_test_forwarding;

static rocd_launch with_variant(const rocd_launch* launch) {
  rocd_launch changed = *launch;
  changed.variant = rocd_test_forwarding.variant;
  return changed;
}

static uint64_t measure(const rocd_problem* problem, const rocd_launch* launch) {
  const rocd_launch changed = with_variant(launch);
  return rocd_test_forwarding.pack->workspace_bytes(problem, &changed);
}

static rocd_status run(const rocd_problem* problem, const rocd_launch* launch,
                       rocd_reason* reason) {
  const rocd_provider* pack = rocd_test_forwarding.pack;
  const rocd_launch changed = with_variant(launch);
  rocd_test_forwarding.name = pack->variant_name(problem, launch->arch, changed.variant);
  return rocd_test_forwarding.name ? pack->launch(problem, &changed, reason) : ROCD_OK;
}

const rocd_provider rocd_provider_v1 = {
    .struct_size = sizeof(rocd_provider),
    .manifest = {.name = "variant",
                 .version = "1",
                 .device_type = ROCD_DEVICE_CPU,
                 .operations = ~0U,
                 .types = ~0U,
                 .features = ~0U},
    .workspace_bytes = measure,
    .launch = run,
};
