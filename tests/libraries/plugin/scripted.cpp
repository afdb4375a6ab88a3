// A plug-in for f32 GEMM that misbehaves on cue. $SCRIPTED_<name> is one of:
//   crash_on_load, hang_on_load, crash, hang, exit, killed, nothing, zeros, fail, decline, refuse,
//   excuses
// Each load appends the process's name to the file $SCRIPTED_LOG.
#include <dlfcn.h>
#include <rocm_dispatch/provider.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "libraries/plugin/reference_gemm.hpp"

namespace {

bool cue(const char* name) {
  const char* value = std::getenv("SCRIPTED_" NAME);
  return value != nullptr && std::strcmp(value, name) == 0;
}

void crash() {
  std::signal(SIGSEGV, SIG_DFL);  // A sanitizer would turn it into an exit.
  std::raise(SIGSEGV);
}

[[gnu::constructor]] void on_load() {
  if (const char* path = std::getenv("SCRIPTED_LOG")) {
    std::FILE* log = std::fopen(path, "a");
    std::fprintf(log, "%s %s\n", NAME, program_invocation_short_name);
    std::fclose(log);
  }
  if (cue("crash_on_load")) crash();
  if (cue("hang_on_load")) pause();
}

/// The plug-in that $SCRIPTED_FORWARD names, to which forward attention is passed.
const rocd_provider* delegate_for(const rocd_problem* problem) {
  const char* path = std::getenv("SCRIPTED_FORWARD");
  if (path == nullptr || problem->op != ROCD_OP_ATTENTION_FORWARD) return nullptr;
  return static_cast<const rocd_provider*>(dlsym(dlopen(path, RTLD_NOW), "rocd_provider_v1"));
}

uint64_t workspace_bytes(const rocd_problem* problem, const rocd_launch* launch) {
  const rocd_provider* delegate = delegate_for(problem);
  return delegate != nullptr ? delegate->workspace_bytes(problem, launch) : 0;
}

void explain(rocd_reason* reason, const char* code) {
  if (reason == nullptr) return;
  std::snprintf(reason->code, sizeof(reason->code), "%s", code);
  std::snprintf(reason->message, sizeof(reason->message), "told to \x1b[31m%s", code);
}

int32_t supports(const rocd_problem* problem, const char*, rocd_reason* reason) {
  if (!cue("refuse") && !(cue("excuses") && problem->as.gemm.m < 8)) return 1;
  explain(reason, "refuse");
  return 0;
}

rocd_status launch(const rocd_problem* problem, const rocd_launch* how, rocd_reason* reason) {
  if (const auto* delegate = delegate_for(problem)) return delegate->launch(problem, how, reason);
  if (cue("crash")) crash();
  if (cue("hang")) pause();
  if (cue("killed")) std::raise(SIGKILL);
  if (cue("exit")) {
    std::puts("giving up");
    std::exit(0);
  }
  if (cue("decline") || cue("fail")) {
    explain(reason, cue("fail") ? "fail" : "decline");
    return cue("fail") ? ROCD_LAUNCH_FAILED : ROCD_UNSUPPORTED;
  }
  if (cue("excuses")) {
    explain(reason, problem->as.gemm.m < 32 ? "too_short" : "too_long");
    return ROCD_UNSUPPORTED;
  }
  if (cue("nothing") || problem->op != ROCD_OP_GEMM) return ROCD_OK;
  rocd::test::scaled_gemm(problem->as.gemm, cue("zeros") ? 0 : 1);
  return ROCD_OK;
}

}  // namespace

// It claims attention too, and computes none of it, so that tests can see who is given such calls.
constinit const rocd_provider rocd_provider_v1 = {
    .struct_size = sizeof(rocd_provider),
    .manifest = {.name = NAME,
                 .version = "1.2.3",
                 .device_type = ROCD_DEVICE_CPU,
                 .rank = RANK,
                 .operations = ROCD_BIT(ROCD_OP_GEMM) | ROCD_BIT(ROCD_OP_ATTENTION_FORWARD) |
                               ROCD_BIT(ROCD_OP_ATTENTION_BACKWARD),
                 .types = ROCD_BIT(ROCD_TYPE_F32),
                 .features = ROCD_FEATURE_DROPOUT},
    .supports = supports,
    .workspace_bytes = workspace_bytes,
    .launch = launch,
};
