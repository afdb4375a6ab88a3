/* A plug-in that hands each call to a CPU pack with the variant set, which otherwise only a tuning
 * result can do. A test fills this in through dlsym("rocd_test_forwarding"). */
#pragma once

#include <rocm_dispatch/provider.h>

struct Forwarding {
  const rocd_provider* pack;
  int32_t variant;
  const char* name; /* Set by each call: what the pack calls the variant. NULL: it was not run. */
};
