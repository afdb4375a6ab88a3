// Input: a .hip_fatbin section.
#include <algorithm>

#include "fuzz.hpp"
#include "loader/offload_bundle.hpp"

namespace rocd::fuzz {

using namespace impl;

namespace {

GpuCode code_in(std::string_view section) {
  const ReadBytes read = [&](uint64_t position, uint64_t size) {
    require(lies_within(position, size, section.size()));
    return std::string(section.substr(position, size));
  };
  return bundled_gpu_code(read, section.size());
}

}  // namespace

bool test_input(std::string_view input) {
  const GpuCode code = code_in(input);
  for (const TargetId& target : code.targets) {
    require(TargetId::parse(target.str()) == target);
    require(std::ranges::count(code.targets, target) == 1);
  }
  if (!code.complete) return false;
  require(!code.targets.empty());

  // A linker joins sections with padding, and that adds no target.
  const std::string section(input);
  const GpuCode twice = code_in(section + std::string(5, '\0') + section);
  require(twice.targets == code.targets);
  return true;
}

}  // namespace rocd::fuzz
