#pragma once

#include <cstdlib>
#include <string>

/// Clears the variables that change which GPUs a test sees.
inline void clear_rocm_variables() {
  for (const char* name :
       {"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "HSA_XNACK",
        "HSA_ENABLE_SRAMECC", "GPU_ENABLE_WGP_MODE", "HSA_OVERRIDE_GFX_VERSION"}) {
    unsetenv(name);
  }
  for (const char node : {'1', '2', '3'}) {
    unsetenv((std::string("HSA_OVERRIDE_GFX_VERSION_") + node).c_str());
  }
}

/// A gfx942, a gfx1100, an integrated gfx1036 and a gfx1250.
inline constexpr const char* kFourGpus = ROCD_TEST_DIR "/machines/platform";

inline std::string standin_hip_path(int major) {
  return ROCD_TEST_DIR "/hip/" + std::to_string(major) + "/libamdhip64.so";
}
