#include "cli/commands.hpp"
#include "cli/common_flags.hpp"
#include "cli/machine_text.hpp"
#include "cli/output.hpp"

namespace rocd::cli {
namespace {

void print_machine(JsonView machine) {
  print_line("rocm_dispatch " + machine["version"].string());
  print_runtime(machine);
  for (JsonView finding : machine["findings"].items()) print_reason(finding, "", "note: ");
  print_devices(machine);
}

void keep_device(Json& machine, const std::string& id) {
  std::erase_if(machine["devices"].get_ref<Json::array_t&>(),
                [&](const Json& device) { return device.at("id") != id; });
}

}  // namespace

Exit info(const Options& options) {
  const Context context = open_context(options);
  const rocd_device device = select_device(context, options).device;
  Json machine = parse_json(context.describe(ROCD_DESCRIBE_SMI), "the description");
  require_known_provider(machine, options);
  if (!options.device.empty()) keep_device(machine, device_id(device));
  options.json ? print_json(machine) : print_machine(machine);
  return Exit::fine;
}

}  // namespace rocd::cli
