// Input: a .hip_fatbin section.
#include <algorithm>

#include "fuzz.hpp"
#include "loader/offload_bundle.hpp"

namespace rocd::fuzz {

using namespace impl;

bool test_input(std::string_view input) {
  const ReadBytes read = [&](uint64_t position, uint64_t size) {
    require(lies_within(position, size, input.size()));
    return std::string(input.substr(position, size));
  };
  const GpuCode code = bundled_gpu_code(read, input.size());
  for (const TargetId& target : code.targets) {
    require(TargetId::parse(target.str()) == target);
    require(std::ranges::count(code.targets, target) == 1);
  }
  if (!code.complete) return false;
  require(!code.targets.empty());

  // A linker joins sections with padding, and that adds no target.
  const std::string section(input);
  const GpuCode twice = bundled_gpu_code(section + std::string(5, '\0') + section);
  require(twice.targets == code.targets);
  return true;
}

}  // namespace rocd::fuzz
