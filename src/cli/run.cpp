#include <algorithm>
#include <utility>

#include "cli/commands.hpp"
#include "cli/common_flags.hpp"
#include "cli/compare.hpp"
#include "cli/files.hpp"
#include "cli/output.hpp"
#include "cli/placement.hpp"

namespace rocd::cli {
namespace {

using impl::Safetensors;
using impl::shape_text;

struct Output {
  const impl::TensorSpec* operand;
  std::string bytes;
  std::optional<Comparison> comparison;
  double atol = 0;

  [[nodiscard]] StoredTensor tensor() const {
    return {operand->stored.type, operand->stored.shape, bytes};
  }
  [[nodiscard]] bool wrong() const { return comparison && comparison->mismatches > 0; }
};

struct Result {
  std::string provider;  ///< Empty if there was nothing to compute.
  std::vector<Output> outputs;
};

Result execute(const Context& context, rocd_device device, impl::Case& given) {
  const Placement buffers = place_tensors(context, device, given.call);
  launch(context, given.call.op, given.call.args());
  Result result{rocd_last_provider()};
  for (const impl::TensorSpec& operand : given.call.tensors) {
    if (!operand.is_output) continue;
    Output& output =
        result.outputs.emplace_back(Output{&operand, std::string(operand.bytes, '\0')});
    if (operand.bytes > 0) buffers.at(&operand).download(output.bytes.data());
    if (const auto expected = given.expected.find(operand.name); expected != given.expected.end()) {
      output.comparison = compare(output.tensor(), expected->second);
      output.atol = expected->second.atol;
    }
  }
  return result;
}

std::string verdict(const Output& output) {
  if (!output.comparison) return "no expected values";
  const Comparison& found = *output.comparison;
  const double atol = output.atol;
  if (!output.wrong()) return text("ok: max error {:.3g}, atol {:.3g}", found.max_error, atol);
  return text(
      "MISMATCH: {} of {} elements are off by more than {:.3g}; at {} it is {}, expected {}",
      found.mismatches, output.tensor().count(), atol, shape_text(found.worst_index),
      found.worst_value, found.worst_expected);
}

Json output_json(const Output& output) {
  const StoredTensor tensor = output.tensor();
  Json comparison;
  if (const auto& found = output.comparison) {
    comparison = {{"passed", !output.wrong()},
                  {"mismatches", found->mismatches},
                  {"max_error", found->max_error},
                  {"atol", output.atol},
                  {"message", verdict(output)}};
  }
  return {{"name", output.operand->name},
          {"dtype", tensor.type->safetensors},
          {"shape", tensor.shape},
          {"comparison", comparison}};
}

void print_as_json(const Safetensors& record, const Result& result, bool passed) {
  Json report = {{"schema", kSchema}};
  report.update(record.metadata);
  report.update({{"passed", passed}, {"outputs", Json::array()}});
  for (const Output& output : result.outputs) report["outputs"].push_back(output_json(output));
  print_json(report);
}

void print_as_text(const Safetensors& record, const Result& result) {
  const auto& facts = record.metadata;
  print_line(
      text("{} on {} ({}), {}", facts.at("op"), facts.at("device"), facts.at("arch"),
           result.provider.empty() ? "with nothing to compute" : "served by " + result.provider));
  Table rows;
  for (const Output& output : result.outputs) {
    const StoredTensor tensor = output.tensor();
    rows.push_back({output.operand->name, std::string(tensor.type->safetensors),
                    shape_text(tensor.shape), verdict(output)});
  }
  print_table(rows, "  ");
}

}  // namespace

Exit run(const Options& options) {
  const Context context = open_context(options);
  const rocd_device_info device = select_device(context, options);
  std::string file;
  impl::Case given = read_call(options.case_path, device.device, file);
  if (same_file(options.case_path, options.output_path)) {
    reject("the output would overwrite the case, {}", quote(options.case_path));
  }
  const Result result = execute(context, device.device, given);

  Safetensors record{{{"op", impl::op_name(given.call.op)},
                      {"device", device_id(device.device)},
                      {"arch", impl::field_text(device.arch)},
                      {"provider", result.provider}}};
  for (const Output& output : result.outputs)
    record.tensors[output.operand->name] = output.tensor();
  if (!options.output_path.empty()) write_file(options.output_path, serialize(record));

  const bool passed = std::ranges::none_of(result.outputs, &Output::wrong);
  options.json ? print_as_json(record, result, passed) : print_as_text(record, result);
  return passed ? Exit::fine : Exit::failed;
}

}  // namespace rocd::cli
