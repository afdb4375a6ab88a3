#include "json.hpp"

#include <nlohmann/json.hpp>

namespace rocd::bench {
namespace {

using Json = nlohmann::ordered_json;

std::vector<Library> accepted_in(const std::string& explanation) {
  std::vector<Library> libraries;
  const Json parsed = Json::parse(explanation);
  for (const Json& candidate : parsed.at("candidates")) {
    if (candidate.at("accepted").get<bool>())
      libraries.push_back(
          {candidate.at("provider"), candidate.at("version"), candidate.at("path")});
  }
  return libraries;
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

Machine describe_machine(const Context& context) {
  const Json machine = Json::parse(context.describe());
  Machine found{.providers = machine.at("providers")};
  if (const Json& runtime = machine.at("runtime"); !runtime.is_null()) {
    found.runtime_path = runtime.at("path");
    found.runtime_version = runtime.at("version");
    if (const std::string rocm = runtime.at("rocm_version"); !rocm.empty())
      found.runtime_version += ", ROCm " + rocm;
  }
  return found;
}

std::vector<Library> libraries_in(const Comparison& comparison) {
  std::map<std::string, Library> by_path;
  for (const Entry& entry : comparison.entries()) {
    auto* operation = dynamic_cast<Operation*>(entry.workload.get());
    if (operation == nullptr) continue;
    const auto add = [&](const Contender& contender) {
      if (!contender.is_provider) return;
      operation->use(contender.name.c_str());
      const std::vector<Library> accepted = accepted_in(operation->explain());
      if (!accepted.empty()) by_path[accepted[0].path] = accepted[0];
    };
    add(entry.own);
    std::ranges::for_each(entry.others, add);
  }
  std::vector<Library> libraries;
  libraries.reserve(by_path.size());
  for (const auto& [path, library] : by_path) libraries.push_back(library);
  return libraries;
}

std::string cpu_pack(const Context& context, const std::string& isa) {
  const Tensor square(nullptr, f32, {8, 8});
  const Gemm call{.a = square, .b = square, .out = square};
  for (const Library& library : accepted_in(context.explain(call, {.provider = "builtin-cpu"}))) {
    if (library.path.ends_with("_" + isa + ".so")) return library.path;
  }
  return "";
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
