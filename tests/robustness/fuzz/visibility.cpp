// Input: the value of a variable that hides GPUs or overrides their version.
#include "platform/visibility.hpp"

#include <algorithm>
#include <set>

#include "fuzz.hpp"
#include "platform/gfx_override.hpp"

namespace rocd::fuzz {
namespace {

using namespace impl;

bool check_list(std::string_view list, decltype(select_hip_devices) select) {
  const std::vector<std::string> uuids = {"GPU-aa11000000000001", "GPU-aa22000000000002", "GPU-XX",
                                          "GPU-bb00000000000004"};
  const Selection selection = select(list, uuids);
  const std::vector<std::size_t>& chosen = selection.indices;
  require(std::set(chosen.begin(), chosen.end()).size() == chosen.size());
  require(!selection.stopped_at || list.find(*selection.stopped_at) != std::string_view::npos);

  // The list that we suggest in its place selects the same GPUs.
  std::vector<std::string> numbers;
  for (const std::size_t index : chosen) {
    require(index < uuids.size());
    numbers.push_back(std::to_string(index));
  }
  const Selection again = select(join(numbers, ","), uuids);
  require(again.indices == chosen && !again.stopped_at);

  const auto longer = select(std::string(list) + (list.ends_with(',') ? "2" : ",2"), uuids).indices;
  require(std::ranges::mismatch(chosen, longer).in1 == chosen.end());
  require(!selection.stopped_at || longer == chosen);
  require(select(list, {}).indices.empty());
  return !chosen.empty();
}

bool check_override(std::string_view value) {
  if (const auto version = parse_gfx_override(value)) {
    require(parse_gfx_override(version->str()) == version);
    require(same_generation(*version, *version));
    require(is_printable(version->processor()));
    return true;
  }
  const Reason reason = GfxOverride{"V", std::string(value)}.malformed();
  require(is_printable(reason.message));
  constexpr std::string_view kExport = "export V=";
  require(reason.fix == "unset V" || (reason.fix.starts_with(kExport) &&
                                      parse_gfx_override(reason.fix.substr(kExport.size()))));
  return false;
}

}  // namespace

bool test_input(std::string_view input) {
  const bool rocr = check_list(input, select_rocr_devices);
  const bool hip = check_list(input, select_hip_devices);
  return check_override(input) || rocr || hip;
}

}  // namespace rocd::fuzz
