#include "cli/machine_text.hpp"

#include "cli/output.hpp"

namespace rocd::cli {
namespace {

std::string labelled(std::string_view label, const std::string& value) {
  return value.empty() ? "" : text("{} {}", label, value);
}

std::string device_facts(JsonView device) {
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

void print_choices(const std::vector<JsonView>& choices) {
  Table rows;
  for (JsonView choice : choices) {
    const bool served = !choice["provider"].is_null();
    const char* caveat = choice["provisional"].flag() ? " (provisional)" : "";
    add_or_merge(
        rows, {choice["op"].string(), choice["type"].string(),
               served ? choice["provider"].string() : "none",
               served ? choice["path"].string() + caveat : choice["reason"]["message"].string()});
  }
  print_table(rows, "  ");
}

}  // namespace

void print_runtime(JsonView machine) {
  JsonView runtime = machine["runtime"];
  if (runtime.is_null()) {
    print_line("HIP runtime: none");
  } else {
    print_line(text("HIP runtime: {} ({})", runtime["path"].string(),
                    join_present({labelled("HIP", runtime["version"].string()),
                                  labelled("ROCm", runtime["rocm_version"].string()),
                                  runtime["origin"].string()})));
  }
  print_reason(machine["runtime_problem"], "  ");
  for (JsonView rejected : machine["rejected_runtimes"].items()) {
    print_line("  rejected " + rejected["path"].string());
    print_reason(rejected["reason"], "    ");
  }
}

void print_devices(JsonView machine) {
  for (JsonView device : machine["devices"].items()) {
    print_line();
    print_line(join_present({device["id"].string(), device["name"].string(),
                             device["recommended"].flag() ? "(recommended)" : ""},
                            "  "));
    print_line("  " + device_facts(device));
    print_choices(device["choices"].items());
  }
}

}  // namespace rocd::cli
