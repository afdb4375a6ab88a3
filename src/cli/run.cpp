#include <algorithm>
#include <map>
#include <utility>

#include "cli/call.hpp"
#include "cli/commands.hpp"
#include "cli/compare.hpp"
#include "cli/files.hpp"
#include "cli/output.hpp"
#include "cli/session.hpp"

namespace rocd::cli {
namespace {

struct Output {
  const Operand* operand;
  std::string bytes;
  std::optional<Comparison> comparison;

  [[nodiscard]] StoredTensor tensor() const {
    return {operand->stored.type, operand->stored.shape, bytes};
  }
  [[nodiscard]] bool wrong() const { return comparison && comparison->mismatches > 0; }
};

struct Result {
  std::string provider;  ///< Empty if there was nothing to compute.
  std::vector<Output> outputs;
};

rocd_status launch(rocd_context* context, const Call& call) {
  switch (call.op) {
    case ROCD_OP_ATTENTION_FORWARD:
      return rocd_attention_forward(context, &call.attention, nullptr);
    case ROCD_OP_ATTENTION_BACKWARD:
      return rocd_attention_backward(context, &call.backward, nullptr);
    case ROCD_OP_GEMM:
      return rocd_gemm(context, &call.gemm, nullptr);
    case ROCD_OP_QUANTIZE_4BIT:
      return rocd_quantize_4bit(context, &call.quantize, nullptr);
    case ROCD_OP_DEQUANTIZE_4BIT:
      return rocd_dequantize_4bit(context, &call.dequantize, nullptr);
    default:
      return rocd_matmul_4bit(context, &call.matmul, nullptr);
  }
}

/// A tiny case can ask for a huge output, which an overcommitting kernel would grant and then kill.
void require_room(const Context& context, const Call& call) {
  const uint64_t host_bytes = context.devices().back().memory_bytes;
  for (const Operand& operand : call.operands) {
    // An output is held twice: on the device, and for the file.
    if (operand.is_output && host_bytes > 0 && std::cmp_greater(operand.bytes, host_bytes / 2)) {
      throw Failure(
          Exit::failed,
          text("output '{}' of shape {} needs {} bytes twice over; the host has {}", operand.name,
               shape_text(operand.stored.shape), operand.bytes, host_bytes));
    }
  }
}

Result execute(const Context& context, rocd_device device, Call& call) {
  // Shapes are validated before anything of their size is allocated.
  rocd::check(rocd_prepare(context.get(), call.op, call.args, nullptr, nullptr));
  require_room(context, call);

  Result result;
  std::map<const Operand*, Buffer> buffers;
  for (Operand& operand : call.operands) {
    // All bits set is NaN, so an element that a provider leaves unwritten cannot pass for a result.
    if (operand.is_output) result.outputs.push_back({&operand, std::string(operand.bytes, '\xff')});
    if (operand.bytes == 0) continue;
    const Buffer& buffer =
        buffers.try_emplace(&operand, context, device, operand.bytes).first->second;
    buffer.upload(operand.is_output ? result.outputs.back().bytes.data()
                                    : operand.stored.bytes.data());
    operand.tensor.data = buffer.data();
  }
  rocd::check(launch(context.get(), call));
  result.provider = rocd_last_provider();
  for (Output& output : result.outputs) {
    if (!output.bytes.empty()) buffers.at(output.operand).download(output.bytes.data());
    if (const auto& expected = output.operand->expected) {
      output.comparison = compare(output.tensor(), *expected);
    }
  }
  return result;
}

std::string verdict(const Output& output) {
  if (!output.comparison) return "no expected values";
  const Comparison& found = *output.comparison;
  const double atol = output.operand->expected->atol;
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
    comparison.value = Json::Object{{"passed", {!output.wrong()}},
                                    {"mismatches", {found->mismatches}},
                                    {"max_error", {found->max_error}},
                                    {"atol", {output.operand->expected->atol}},
                                    {"message", {verdict(output)}}};
  }
  return {Json::Object{{"name", {output.operand->name}},
                       {"dtype", {std::string(tensor.type->name)}},
                       {"shape", json_array(tensor.shape)},
                       {"comparison", comparison}}};
}

void print_as_json(const Safetensors& record, const Result& result, bool passed) {
  Json::Object report;
  for (const auto& [key, value] : record.metadata) report.push_back({key, {value}});
  Json::Array outputs;
  for (const Output& output : result.outputs) outputs.push_back(output_json(output));
  report.insert(report.end(), {{"passed", {passed}}, {"outputs", {outputs}}});
  print_json({report});
}

void print_as_text(const Safetensors& record, const Result& result) {
  const auto& facts = record.metadata;
  print_line(
      text("{} on {} ({}), {}", facts.at("op"), facts.at("device"), facts.at("arch"),
           result.provider.empty() ? "with nothing to compute" : "served by " + result.provider));
  Table rows;
  for (const Output& output : result.outputs) {
    const StoredTensor tensor = output.tensor();
    rows.push_back({output.operand->name, std::string(tensor.type->name), shape_text(tensor.shape),
                    verdict(output)});
  }
  print_table(rows, "  ");
}

}  // namespace

Exit run(const Options& options) {
  const Context context = open_context(options);
  const rocd_device_info device = select_device(context, options);
  const std::string file = read_file(options.case_path);
  if (same_file(options.case_path, options.output_path)) {
    reject("the output would overwrite the case, {}", quote(options.case_path));
  }
  Call call(file, device.device);
  const Result result = execute(context, device.device, call);

  Safetensors record{{{"op", call.op_name},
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
