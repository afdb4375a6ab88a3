#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/session.hpp"

namespace rocd::cli {
namespace {

std::string labelled(std::string_view label, const std::string& value) {
  return value.empty() ? "" : text("{} {}", label, value);
}

void print_runtime(const Json& machine) {
  const Json& runtime = machine["runtime"];
  if (runtime.is_null()) {
    print_line("HIP runtime: none");
  } else {
    print_line(text("HIP runtime: {} ({})", runtime["path"].string(),
                    join_present({labelled("HIP", runtime["version"].string()),
                                  labelled("ROCm", runtime["rocm_version"].string()),
                                  runtime["origin"].string()})));
  }
  print_reason(machine["runtime_problem"], "  ");
  for (const Json& rejected : machine["rejected_runtimes"].items()) {
    print_line("  rejected " + rejected["path"].string());
    print_reason(rejected["reason"], "    ");
  }
}

std::string device_facts(const Json& device) {
  const std::string& arch = device["arch"].string();
  const std::string& target = device["target"].string();
  const std::string& physical = device["physical_arch"].string();
  const int64_t wave = device["wave_size"].integer();
  const int64_t units = device["compute_units"].integer();
  const double gibibytes = static_cast<double>(device["memory_bytes"].integer()) / (1 << 30);
  return join_present(
      {target.empty() ? arch : target, physical == arch ? "" : labelled("physically", physical),
       text("{} {}{}", units, wave > 0 ? "compute unit" : "thread", units == 1 ? "" : "s"),
       wave > 0 ? text("wave{}", wave) : "", gibibytes > 0 ? text("{:.1f} GiB", gibibytes) : ""});
}

void print_choices(const Json::Array& choices) {
  Table rows;
  for (const Json& choice : choices) {
    const bool served = !choice["provider"].is_null();
    const char* caveat = choice["provisional"].flag() ? " (provisional)" : "";
    add_or_merge(
        rows, {choice["op"].string(), choice["type"].string(),
               served ? choice["provider"].string() : "none",
               served ? choice["path"].string() + caveat : choice["reason"]["message"].string()});
  }
  print_table(rows, "  ");
}

void print_machine(const Json& machine) {
  print_line("rocm_dispatch " + machine["version"].string());
  print_runtime(machine);
  for (const Json& finding : machine["findings"].items()) print_reason(finding, "", "note: ");
  for (const Json& device : machine["devices"].items()) {
    print_line();
    print_line(join_present({device["id"].string(), device["name"].string(),
                             device["recommended"].flag() ? "(recommended)" : ""},
                            "  "));
    print_line("  " + device_facts(device));
    print_choices(device["choices"].items());
  }
}

void keep_device(Json& machine, const std::string& id) {
  for (auto& [key, member] : std::get<Json::Object>(machine.value)) {
    if (key != "devices") continue;
    std::erase_if(std::get<Json::Array>(member.value),
                  [&](const Json& device) { return device["id"].string() != id; });
  }
}

/// The library reports an unknown name only when asked to run something. Lists are left to it.
void require_provider(const Json& machine, const std::string& name) {
  if (name.empty() || name.starts_with('-') || name.find_first_of("=,") != std::string::npos)
    return;
  std::vector<std::string> known;
  for (const Json& provider : machine["providers"].items()) {
    if (known.emplace_back(provider.string()) == name) return;
  }
  reject("there is no provider {}; the providers are {}", quote(name), join(known));
}

}  // namespace

Exit info(const Options& options) {
  const Context context = open_context(options);
  const rocd_device device = select_device(context, options).device;
  Json machine = Json::parse(context.describe(ROCD_DESCRIBE_SMI), "the description");
  require_provider(machine, options.provider);
  if (!options.device.empty()) keep_device(machine, device_id(device));
  options.json ? print_json(machine) : print_machine(machine);
  return Exit::fine;
}

}  // namespace rocd::cli
