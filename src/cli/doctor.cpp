#include <algorithm>

#include "cli/commands.hpp"
#include "cli/common_flags.hpp"
#include "cli/files.hpp"
#include "cli/output.hpp"
#include "cli/report_text.hpp"

namespace rocd::cli {
namespace {

void print_details(JsonView machine) {
  print_line("How the GPUs were found:");
  for (JsonView step : machine["visibility"].items()) print_line("  " + step.string());
  print_runtime(machine);
  print_devices(machine);
  print_line();
}

std::string verdict(JsonView machine, int64_t errors, int64_t warnings) {
  if (errors + warnings > 0) {
    return text("{} error{}, {} warning{}", errors, errors == 1 ? "" : "s", warnings,
                warnings == 1 ? "" : "s");
  }
  std::vector<std::string> devices;
  for (JsonView device : machine["devices"].items()) {
    devices.push_back(text("{} ({})", device["id"].string(), device["arch"].string()));
  }
  return text("No problems: {}{}", join(devices), devices.size() == 1 ? "; no AMD GPU" : "");
}

}  // namespace

Exit doctor(const Options& options) {
  if (!options.device.empty()) reject("doctor examines every device, and takes no --device");
  // Whatever the library would warn of comes back as a finding.
  const Context context = open_context(options, /*quiet=*/true);
  const uint32_t flags =
      ROCD_DESCRIBE_DIAGNOSE | (options.snapshot_path.empty() ? 0 : ROCD_DESCRIBE_SNAPSHOT);
  Json machine = parse_json(context.describe(flags), "the diagnosis");
  require_known_provider(machine, options);
  if (!options.snapshot_path.empty()) {
    write_file(options.snapshot_path, machine["snapshot"].get<std::string>() + "\n");
    machine.erase("snapshot");
  }

  const std::vector<JsonView> findings = JsonView(machine)["diagnosis"].items();
  const int64_t errors = std::ranges::count_if(
      findings, [](JsonView finding) { return finding["severity"].string() == "error"; });
  if (options.json) {
    print_json(machine);
  } else {
    if (errors > 0 || options.verbose) print_details(machine);
    for (JsonView finding : findings) {
      print_reason(finding, "", finding["severity"].string() + ": ");
    }
    print_line(verdict(machine, errors, std::ssize(findings) - errors));
  }
  return errors > 0 ? Exit::failed : Exit::fine;
}

}  // namespace rocd::cli
