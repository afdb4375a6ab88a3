#include "loader/gpu_code_cache.hpp"

#include "support/text.hpp"

namespace rocd::impl {
namespace {

std::string heading_for(uint64_t key) { return text("rocm-dispatch GPU code 1\t{:016x}", key); }

}  // namespace

std::string format_gpu_code(uint64_t key, const GpuCode& code) {
  std::string lines = heading_for(key) + "\n";
  for (const TargetId& target : code.targets) lines += target.str() + "\n";
  return seal(lines);
}

std::optional<GpuCode> parse_gpu_code(uint64_t key, std::string_view content) {
  const std::vector<std::string> lines = split(trim(unseal(content).value_or("")), '\n');
  if (lines.size() < 2 || lines[0] != heading_for(key)) return std::nullopt;
  GpuCode code;
  for (std::size_t i = 1; i < lines.size(); ++i) {
    const auto target = TargetId::parse(lines[i]);
    if (!target) return std::nullopt;
    code.targets.push_back(*target);
  }
  return code;
}

}  // namespace rocd::impl
