#include "cli/common_flags.hpp"

#include <charconv>

#include "cli/files.hpp"

namespace rocd::cli {
namespace {

rocd_device parse_device(const std::string& id) {
  if (id == "cpu") return cpu;
  constexpr std::string_view kPrefix = "gpu:";
  if (id.starts_with(kPrefix)) {
    int32_t ordinal = -1;
    const char* last = id.data() + id.size();
    const char* end = std::from_chars(id.data() + kPrefix.size(), last, ordinal).ptr;
    if (end == last && ordinal >= 0) return gpu(ordinal);
  }
  reject("--device is {}, expected cpu or gpu:N", quote(id));
}

}  // namespace

rocd_context_options context_options(const Options& options) {
  const auto given = [](const std::string& value) {
    return value.empty() ? nullptr : value.c_str();
  };
  return {.provider = given(options.provider), .sysroot = given(options.replay_path)};
}

Context open_context(const Options& options, bool quiet) {
  if (!options.replay_path.empty()) require_readable(options.replay_path);
  rocd_context_options settings = context_options(options);
  if (quiet && !impl::environment_variable("ROCM_DISPATCH_LOG")) settings.log_level = ROCD_LOG_OFF;
  return Context(settings);
}

const char* single_provider(const Options& options) {
  const std::string& typed = options.provider;
  const bool is_list = typed.starts_with('-') || typed.find_first_of("=,") != std::string::npos;
  return typed.empty() || is_list ? nullptr : typed.c_str();
}

void require_known_provider(JsonView machine, const Options& options) {
  const char* name = single_provider(options);
  if (name == nullptr) return;
  std::vector<std::string> known;
  for (JsonView provider : machine["providers"].items()) {
    if (known.emplace_back(provider.string()) == name) return;
  }
  reject("there is no provider {}; the providers are {}", quote(name), join(known));
}

rocd_device_info select_device(const Context& context, const Options& options) {
  const std::string wanted = device_name(options.device.empty() ? context.recommended_device()
                                                                : parse_device(options.device));
  std::vector<std::string> present;
  for (const rocd_device_info& info : context.devices()) {
    if (present.emplace_back(device_name(info.device)) == wanted) return info;
  }
  fail(ROCD_RUNTIME_ERROR, "there is no {}; the devices are: {} (see rocm-dispatch info)", wanted,
       join(present));
}

}  // namespace rocd::cli
