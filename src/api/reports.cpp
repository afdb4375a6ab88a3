// The entry points that answer with JSON.
#include <algorithm>
#include <string>

#include "api/boundary.hpp"
#include "dispatch/reports/report.hpp"
#include "dispatch/tuner.hpp"
#include "ops/sized_struct.hpp"

using namespace rocd::impl;

namespace {

/// Stores what `produce` returns in `*json`, for rocd_string_free to release.
template <class Produce>
rocd_status guarded_text(const char* function, char** json, Produce produce) {
  return guarded(function, [&] {
    required(json, "json") = nullptr;
    const std::string result = produce();
    *json = new char[result.size() + 1];
    std::copy_n(result.c_str(), result.size() + 1, *json);
  });
}

}  // namespace

void rocd_string_free(char* text) { delete[] text; }

rocd_status rocd_describe(rocd_context* context, uint32_t flags, char** json) {
  return guarded_text(__func__, json, [&] {
    check_bits(flags, ROCD_DESCRIBE_SMI | ROCD_DESCRIBE_DIAGNOSE | ROCD_DESCRIBE_SNAPSHOT, "flags");
    return describe_machine(resolve(context), flags);
  });
}

rocd_status rocd_check(rocd_context* context, const rocd_device* device, const char* provider,
                       char** json) {
  return guarded_text(__func__, json,
                      [&] { return check_providers(resolve(context), device, provider); });
}

rocd_status rocd_explain(rocd_context* context, rocd_op op, const void* args, char** json) {
  return guarded_text(__func__, json, [&] {
    return explain_call(resolve(context), Call(op, args, Purpose::kPlan));
  });
}

rocd_status rocd_tune(rocd_context* context, rocd_op op, const void* args, void* stream,
                      const rocd_tune_options* options, char** json) {
  return guarded_text(__func__, json, [&] {
    const rocd_tune_options given = options_or_defaults(options);
    check_bits(given.flags, ROCD_TUNE_DRY_RUN, "options.flags");
    const Call call(op, args, Purpose::kRun);
    return report_tuning(resolve(context), call, tune_call(resolve(context), call, stream, given));
  });
}
