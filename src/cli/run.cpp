#include <cmath>
#include <filesystem>

#include "cli/commands.hpp"
#include "cli/common_flags.hpp"
#include "cli/files.hpp"
#include "cli/output.hpp"
#include "cli/placement.hpp"

namespace rocd::cli {
namespace {

using impl::Shape;
using impl::shape_text;
using impl::StoredTensor;

/// NaN matches NaN, and an infinity only itself. One that is out of place is infinitely far off.
double distance(double actual, double expected) {
  if (actual == expected || (std::isnan(actual) && std::isnan(expected))) return 0;
  const double difference = std::abs(actual - expected);
  return std::isnan(difference) ? INFINITY : difference;
}

Shape index_of(int64_t position, const Shape& shape) {
  Shape index(shape.size());
  for (std::size_t d = shape.size(); d-- > 0; position /= shape[d]) index[d] = position % shape[d];
  return index;
}

Json compare(const StoredTensor& actual, const impl::Expectation& expected) {
  int64_t mismatches = 0;
  int64_t worst = 0;
  double max_error = 0;
  for (int64_t i = 0; i < actual.count(); ++i) {
    const double error = distance(actual.at(i), expected.values.at(i));
    if (error > expected.atol) ++mismatches;
    if (error > max_error) {
      max_error = error;
      worst = i;
    }
  }
  std::string message = text("ok: max error {:.3g}, atol {:.3g}", max_error, expected.atol);
  if (mismatches > 0) {
    message =
        text("MISMATCH: {} of {} elements are off by more than {:.3g}; at {} it is {}, expected {}",
             mismatches, actual.count(), expected.atol, shape_text(index_of(worst, actual.shape)),
             actual.at(worst), expected.values.at(worst));
  }
  return {{"passed", mismatches == 0},
          {"mismatches", mismatches},
          {"max_error", max_error},
          {"atol", expected.atol},
          {"message", message}};
}

void print_run(JsonView report) {
  const std::string& provider = report["provider"].string();
  print_line(text("{} on {} ({}), {}", report["op"].string(), report["device"].string(),
                  report["arch"].string(),
                  provider.empty() ? "with nothing to compute" : "served by " + provider));
  Table rows;
  for (JsonView output : report["outputs"].items()) {
    JsonView comparison = output["comparison"];
    rows.push_back({output["name"].string(), output["dtype"].string(),
                    shape_text(output["shape"]->get<Shape>()),
                    comparison.is_null() ? "no expected values" : comparison["message"].string()});
  }
  print_table(rows, "  ");
}

}  // namespace

Exit run(const Options& options) {
  const Context context = open_context(options);
  const rocd_device_info device = select_device(context, options);
  std::string file;
  impl::Case given = read_call(options.case_path, device.device, file);
  std::error_code absent;
  if (std::filesystem::equivalent(options.case_path, options.output_path, absent)) {
    reject("the output would overwrite the case, {}", quote(options.case_path));
  }
  const Placement buffers = place_tensors(context, device.device, given.call);
  launch(context, given.call.op, given.call.args());

  impl::Safetensors record{{{"op", impl::op_name(given.call.op)},
                            {"device", device_name(device.device)},
                            {"arch", impl::field_text(device.arch)},
                            {"provider", rocd_last_provider()}}};
  std::map<std::string, std::string> contents;  // Which the record's tensors point into.
  Json outputs = Json::array();
  bool passed = true;
  for (const impl::TensorSpec& operand : given.call.tensors) {
    if (!operand.is_output) continue;
    std::string& bytes = contents[operand.name] = std::string(operand.bytes, '\0');
    if (operand.bytes > 0) buffers.at(&operand).download(bytes.data());
    const StoredTensor tensor{operand.stored.type, operand.stored.shape, bytes};
    record.tensors[operand.name] = tensor;
    Json comparison;
    if (const auto expected = given.expected.find(operand.name); expected != given.expected.end()) {
      comparison = compare(tensor, expected->second);
      passed = passed && comparison["passed"].get<bool>();
    }
    outputs.push_back({{"name", operand.name},
                       {"dtype", tensor.type->safetensors},
                       {"shape", tensor.shape},
                       {"comparison", comparison}});
  }
  if (!options.output_path.empty()) write_file(options.output_path, serialize(record));

  Json report = {{"schema", kSchema}};
  report.update(record.metadata);
  report.update({{"passed", passed}, {"outputs", outputs}});
  options.json ? print_json(report) : print_run(report);
  return passed ? Exit::fine : Exit::failed;
}

}  // namespace rocd::cli
