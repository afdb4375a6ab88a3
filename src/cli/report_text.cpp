#include "cli/report_text.hpp"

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

std::string duration_text(double nanoseconds) {
  if (nanoseconds < 1e6) return text("{:.4g} us", nanoseconds / 1e3);
  return nanoseconds < 1e9 ? text("{:.4g} ms", nanoseconds / 1e6)
                           : text("{:.4g} s", nanoseconds / 1e9);
}

std::string contender_name(JsonView contender) {
  const std::string& variant = contender["variant"].string();
  return contender["provider"].string() + (variant.empty() ? "" : text(" ({})", variant));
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

void print_tuning(JsonView tuning, std::string_view indent) {
  const std::string inner = text("{}  ", indent);
  const std::string& name = tuning["class"].string();
  print_line(text("{}{}", indent, name.empty() ? tuning["file"].string() : name));
  Table rows;
  double by_default = 0;
  for (JsonView contender : tuning["contenders"].items()) {
    if (contender["median_ns"].is_null()) continue;
    const auto time = [&](const char* key) {
      return std::max(static_cast<double>(contender[key].integer()), 1.0);
    };
    const double median = time("median_ns");
    if (rows.empty()) by_default = median;
    rows.push_back({contender["winner"].flag() ? "winner" : "", contender_name(contender),
                    duration_text(median),
                    text("+-{:.0f}%", 50 * (time("high_ns") - time("low_ns")) / median),
                    rows.empty() ? "default" : text("{:.2f}x", by_default / median),
                    contender["variant"].string().empty() ? contender["path"].string() : ""});
  }
  print_table(rows, inner);
  for (JsonView contender : tuning["contenders"].items()) {
    print_reason(contender["reason"], inner, contender_name(contender) + " is out: ");
  }
  print_reason(tuning["reason"], inner, "not followed: ");
}

}  // namespace rocd::cli
