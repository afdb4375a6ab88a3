// Input: a snapshot. One that is accepted is then replayed, through every provider's limits.
#include <algorithm>

#include "dispatch/reports/report.hpp"
#include "fuzz.hpp"

namespace rocd::fuzz {
namespace {

using namespace impl;

void require_plain_text(const std::string& json) {
  require(std::ranges::all_of(json,
                              [](unsigned char c) { return c == '\n' || (c >= ' ' && c < 0x80); }));
}

void replay(Context& context) {
  require_plain_text(describe_machine(context, ROCD_DESCRIBE_DIAGNOSE));
  const int64_t shape[] = {1, 2, 64, 64};
  const rocd_tensor heads{.device = context.devices.listing().all().front()->device.id,
                          .ndim = 4,
                          .dtype = ROCD_DTYPE_F16,
                          .shape = shape};
  const rocd_attention_args args{sizeof args, 0, nullptr, &heads, &heads, &heads, &heads};
  require_plain_text(explain_call(context, Call(ROCD_OP_ATTENTION_FORWARD, &args, Purpose::kPlan)));
}

}  // namespace

bool test_input(std::string_view input) {
  const std::filesystem::path path = scratch_folder() / "snapshot.json";
  write_file(path, input);
  try {
    Context context({.flags = ROCD_CONTEXT_IGNORE_ENVIRONMENT,
                     .sysroot = path.c_str(),
                     .log_level = ROCD_LOG_OFF});
    replay(context);
    return true;
  } catch (const Error& error) {
    require(error.status() == ROCD_INVALID_ARGUMENT);
    return false;
  }
}

}  // namespace rocd::fuzz
