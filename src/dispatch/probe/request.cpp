#include "dispatch/probe/request.hpp"

#include "support/error.hpp"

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
    fail(ROCD_INVALID_ARGUMENT, "the request is cut short");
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

}  // namespace rocd::impl
