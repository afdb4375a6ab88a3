// Everything that reads or writes JSON, in one file because the parser is slow to compile.
#include "report.hpp"

#include "ops/problem.hpp"
#include "support/json.hpp"

namespace rocd::bench {
namespace {

using impl::Json;

std::vector<Json> accepted_in(const std::string& explanation) {
  std::vector<Json> candidates = Json::parse(explanation).at("candidates");
  std::erase_if(candidates, [](const Json& candidate) { return candidate.at("accepted") != true; });
  return candidates;
}

// The candidates that served, by their paths.
std::map<std::string, Json> libraries_in(const Comparison& comparison) {
  std::map<std::string, Json> by_path;
  for (const Entry& entry : comparison.entries()) {
    auto* operation = dynamic_cast<Operation*>(entry.workload.get());
    if (operation == nullptr) continue;
    const auto add = [&](const Contender& contender) {
      if (!contender.is_provider) return;
      operation->use(contender.name.c_str());
      const std::vector<Json> accepted = accepted_in(operation->explain());
      if (!accepted.empty()) by_path[accepted[0].at("path").get<std::string>()] = accepted[0];
    };
    add(entry.own);
    std::ranges::for_each(entry.others, add);
  }
  return by_path;
}

Json measurements(const Contender& contender) {
  return {{"name", contender.name},
          {"note", contender.note},
          {"workspace_bytes", contender.workspace_bytes},
          {"calls_per_sample", contender.calls_per_sample},
          {"seconds", contender.seconds}};
}

Json number_or_null(std::optional<double> value) { return value ? Json(*value) : Json(); }

}  // namespace

std::string hip_runtime_path(const Context& context) {
  return impl::JsonView(Json::parse(context.describe()))["runtime"]["path"].string();
}

std::vector<std::string> providers_of(const Context& context) {
  return Json::parse(context.describe()).at("providers");
}

std::string cpu_pack(const Context& context, const std::string& isa) {
  const Tensor square(nullptr, f32, {8, 8});
  const Gemm call{.a = square, .b = square, .out = square};
  for (const Json& library : accepted_in(context.explain(call, {.provider = "builtin-cpu"}))) {
    if (std::string path = library.at("path"); path.ends_with("_" + isa + ".so")) return path;
  }
  return "";
}

Header describe_run(const Target& target, const rocd_device_info& device, const Rules& rules,
                    const Comparison& comparison) {
  Header header{{"Device", text("{}, {}, {}, {} {}{}", impl::device_name(device.device),
                                device.name, device.arch, device.compute_units,
                                target.is_cpu() ? "threads" : "compute units",
                                target.avx2 ? ", held to AVX2" : "")},
                {"Library", text("rocm_dispatch {}, built by " ROCD_COMPILER, rocd_version())}};
  if (!target.is_cpu()) {
    const Json machine = Json::parse(target.context.describe());
    const impl::JsonView hip = machine.at("runtime");
    const std::string& rocm = hip["rocm_version"].string();
    header.emplace_back("HIP", text("{}{}, {}", hip["version"].string(),
                                    rocm.empty() ? "" : ", ROCm " + rocm, hip["path"].string()));
  }
  for (const auto& [path, library] : libraries_in(comparison)) {
    const std::string provider = library.at("provider"), version = library.at("version");
    const std::string file =
        provider.starts_with("builtin") ? path.substr(path.rfind('/') + 1) : path;
    header.emplace_back(provider, (version.empty() ? "" : version + ", ").append(file));
  }
  header.insert(header.end(), comparison.peer_notes().begin(), comparison.peer_notes().end());
  if (target.is_cpu() && rules.python.empty())
    header.emplace_back("Peers", "none; ./dev bench installs and times them");
  header.emplace_back("Timing", text("median of {} interleaved rounds, by {}{}", rules.rounds,
                                     target.is_cpu() ? "the wall clock" : "HIP events",
                                     target.small ? "; small shapes, so not a measurement" : ""));
  return header;
}

std::string to_json(const Header& header, const Comparison& comparison,
                    const std::vector<Row>& rows, bool publishable) {
  Json table = Json::array();
  for (const Row& row : rows) {
    Json cells;
    for (std::size_t column = 0; column < kColumns.size(); ++column)
      cells[kColumns[column]] = row.cells()[column];
    table.push_back({{"cells", cells},
                     {"ratio", number_or_null(row.ratio)},
                     {"target", number_or_null(row.target)}});
  }
  Json cases = Json::object();
  for (const Entry& entry : comparison.entries()) {
    Json contenders = Json::array({measurements(entry.own)});
    for (const Contender& other : entry.others) {
      if (other.takes_part()) contenders.push_back(measurements(other));
    }
    cases[entry.test->name] = {{"flops", entry.workload ? entry.workload->flops : 0},
                               {"bytes", entry.workload ? entry.workload->bytes : 0},
                               {"contenders", contenders}};
  }
  const Json all{
      {"header", header}, {"publishable", publishable}, {"rows", table}, {"cases", cases}};
  return all.dump(1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace rocd::bench
