// Input: a stored tuning result, or a library's cached GPU targets. A checksum is added, as no
// mutation would keep one.
#include "dispatch/selection/tuned_table.hpp"
#include "dispatch/tuning/store.hpp"
#include "fuzz.hpp"
#include "loader/gpu_code_cache.hpp"

namespace rocd::fuzz {
namespace {

using namespace impl;

constexpr uint64_t kKey = 1;

bool is_tuning(const std::string& content) {
  const Tuning tuning = parse_tuning(kKey, content);
  if (tuning.why_void) return false;
  require(tuning.winner < tuning.contenders.size());
  const std::string again = format_tuning(tuning);
  require(format_tuning(parse_tuning(kKey, again)) == again);
  require(parse_tuning(kKey + 1, again).why_void.has_value());
  require(parse_tuning(kKey, again.substr(0, again.size() - 2)).why_void.has_value());
  require(TunedOrder(tuning, {}, /*is_live=*/false).winner == nullptr);
  return true;
}

bool is_gpu_code(const std::string& content) {
  const auto code = parse_gpu_code(kKey, content);
  if (!code) return false;
  require(code->complete && !code->targets.empty());
  const std::string again = format_gpu_code(kKey, *code);
  require(parse_gpu_code(kKey, again).value().targets == code->targets);
  require(!parse_gpu_code(kKey + 1, again) && !parse_gpu_code(kKey, again.substr(1)));
  return true;
}

}  // namespace

bool test_input(std::string_view input) {
  const std::string lines(input);
  static_cast<void>(is_tuning(lines) || is_gpu_code(lines));
  return is_tuning(seal(lines)) || is_gpu_code(seal(lines));
}

}  // namespace rocd::fuzz
