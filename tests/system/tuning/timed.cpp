// A plug-in for f32 GEMM on the stand-in GPU, whose calls take a scripted time by that GPU's clock.
// $TIMED_<name> has a word for its own choice, then one for each variant ("v1", "v2", ...):
//   2          2 ms
//   1~3        1 ms and 3 ms by turns
//   2:CUE      wrong (by 1%), silent (writes nothing), decline, fail, or odd (declines an even M)
#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

#include "libraries/plugin/reference_gemm.hpp"
#include "standin_hip.hpp"

namespace {

struct Script {
  std::string name;
  std::string word;
  int calls = 0;

  [[nodiscard]] bool has(const char* cue) const { return word.ends_with(cue); }

  double next_milliseconds() {
    const std::size_t second = calls++ % 2 == 1 ? word.find('~') + 1 : 0;
    return std::stod(word.substr(second));
  }
};

std::vector<Script>& scripts() {
  static std::vector<Script> all = [] {
    const char* value = std::getenv("TIMED_" NAME);
    std::istringstream words(value != nullptr ? value : "1");
    std::vector<Script> read;
    for (std::string word; words >> word;)
      read.push_back({"v" + std::to_string(read.size()), word});
    return read;
  }();
  return all;
}

const char* variant_name(const rocd_problem*, const char*, int32_t variant) {
  return variant < std::ssize(scripts()) ? scripts()[variant].name.c_str() : nullptr;
}

uint64_t workspace_bytes(const rocd_problem*, const rocd_launch* launch) {
  return uint64_t{1000} * launch->variant;
}

rocd_status launch(const rocd_problem* problem, const rocd_launch* launch, rocd_reason*) {
  Script& script = scripts().at(launch->variant);
  const rocd_gemm_problem& gemm = problem->as.gemm;
  if (script.has("decline") || (script.has("odd") && gemm.m % 2 == 0)) return ROCD_UNSUPPORTED;
  if (script.has("fail") ||
      !standin_hip_is_device_range(launch->workspace, workspace_bytes(problem, launch))) {
    return ROCD_LAUNCH_FAILED;
  }
  const auto work = [&script, gemm] {
    standin_hip_spend(script.next_milliseconds());
    if (!script.has("silent")) rocd::test::scaled_gemm(gemm, script.has("wrong") ? 1.01 : 1);
  };
  return standin_hip::enqueue(launch->stream, work) == 0 ? ROCD_OK : ROCD_LAUNCH_FAILED;
}

}  // namespace

constinit const rocd_provider rocd_provider_v1 = {
    .struct_size = sizeof(rocd_provider),
    .manifest = {.name = NAME,
                 .version = "1",
                 .device_type = ROCD_DEVICE_ROCM,
                 .rank = RANK,
                 .operations = ROCD_BIT(ROCD_OP_GEMM),
                 .types = ROCD_BIT(ROCD_TYPE_F32),
                 .features = ROCD_FEATURE_DETERMINISTIC},
    .workspace_bytes = workspace_bytes,
    .launch = launch,
    .variant_name = variant_name,
};
