#include "cli/commands.hpp"
#include "cli/common_flags.hpp"
#include "cli/output.hpp"
#include "cli/report_text.hpp"

namespace rocd::cli {

Exit info(const Options& options) {
  const Context context = open_context(options);
  const rocd_device device = select_device(context, options).device;
  Json machine = parse_json(context.describe(ROCD_DESCRIBE_SMI), "the description");
  require_known_provider(machine, options);
  std::erase_if(machine["devices"].get_ref<Json::array_t&>(), [&](const Json& each) {
    return !options.device.empty() && each.at("id") != device_name(device);
  });
  if (options.json) {
    print_json(machine);
  } else {
    const JsonView view = machine;
    print_line("rocm_dispatch " + view["version"].string());
    print_runtime(view);
    for (JsonView finding : view["findings"].items()) print_reason(finding, "", "note: ");
    print_devices(view);
  }
  return Exit::fine;
}

}  // namespace rocd::cli
