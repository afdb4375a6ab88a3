#include "dispatch/probe/records.hpp"

#include <algorithm>

#include "platform/sysfs.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace rocd::impl {

std::vector<std::string> ProbeRequest::words() const {
  std::vector<std::string> all = {lists_gpus ? "list" : "test",
                                  sysroot,
                                  std::to_string(runtime.size()),
                                  provider,
                                  std::to_string(op),
                                  kernel,
                                  pci_address,
                                  target};
  all.insert(all.end(), runtime.begin(), runtime.end());
  all.insert(all.end(), library.begin(), library.end());
  return all;
}

ProbeRequest ProbeRequest::parse(char** words) {
  std::vector<std::string> all;
  for (; *words != nullptr; ++words) all.emplace_back(*words);
  constexpr std::size_t kFields = 8;
  const std::size_t runtime_count = std::stoul(all.at(2));
  if (all.size() < kFields || all.size() - kFields < runtime_count) {
    reject("the request is cut short");
  }
  const auto library_start = all.begin() + static_cast<std::ptrdiff_t>(kFields + runtime_count);
  return {.lists_gpus = all[0] == "list",
          .sysroot = all[1],
          .provider = all[3],
          .op = std::stoi(all[4]),
          .kernel = all[5],
          .pci_address = all[6],
          .target = all[7],
          .runtime = {all.begin() + kFields, library_start},
          .library = {library_start, all.end()}};
}

std::string format_record(const Record& record) {
  Record escaped;
  escaped.reserve(record.size());
  for (const std::string& field : record) escaped.push_back(printable(field));
  return join(escaped, "\t") + "\n";
}

std::vector<Record> parse_records(std::string_view lines) {
  std::vector<std::string> pieces = split(lines, '\n');
  pieces.pop_back();  // Empty, or a line that is not yet complete.
  std::vector<Record> records;
  records.reserve(pieces.size());
  for (const std::string& line : pieces) records.push_back(split(line, '\t'));
  return records;
}

const Record* find_record(const std::vector<Record>& records, std::string_view keyword,
                          std::size_t values) {
  const auto found = std::ranges::find_if(records, [&](const Record& record) {
    return record.size() == values + 1 && record[0] == keyword;
  });
  return found != records.end() ? &*found : nullptr;
}

Record gpu_record(const Gpu& gpu) {
  return {"gpu",
          gpu.target.str(),
          gpu.name,
          gpu.pci_address,
          std::to_string(gpu.memory_bytes),
          std::to_string(gpu.wave_size),
          std::to_string(gpu.compute_units),
          gpu.integrated ? "1" : "0"};
}

std::vector<Gpu> gpus_in(const std::vector<Record>& records) {
  std::vector<Gpu> gpus;
  for (const Record& record : records) {
    if (record.size() != 8 || record[0] != "gpu") continue;
    const auto number = [&](int field) { return parse_unsigned(record[field]).value_or(0); };
    const TargetId target = TargetId::parse(record[1]).value_or(TargetId{record[1]});
    gpus.push_back({.target = target,
                    .physical_arch = target.processor,
                    .name = record[2],
                    .pci_address = record[3],
                    .memory_bytes = number(4),
                    .wave_size = static_cast<int>(number(5)),
                    .compute_units = static_cast<int>(number(6)),
                    .integrated = number(7) != 0});
  }
  return gpus;
}

}  // namespace rocd::impl
