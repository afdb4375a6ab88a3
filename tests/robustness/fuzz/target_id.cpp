// Input: a code object's target id, a newline, and a device's.
#include "platform/target_id.hpp"

#include "fuzz.hpp"
#include "platform/arch.hpp"

namespace rocd::fuzz {
namespace {

using namespace impl;

std::optional<TargetId> checked_parse(std::string_view typed) {
  auto id = TargetId::parse(typed);
  require(id == TargetId::parse(lower_case(typed)));
  if (!id) return id;
  require(TargetId::parse(id->str()) == id);
  require(runs_on(*id, *id));
  // The processor becomes part of file names.
  require(id->processor.starts_with("gfx"));
  require(id->processor.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") ==
          std::string::npos);
  if (const auto version = GfxVersion::of_processor(id->processor)) {
    require(GfxVersion::of_processor(version->processor()) == version);
  }
  return id;
}

}  // namespace

bool test_input(std::string_view input) {
  const auto code = checked_parse(take_until(input, '\n'));
  const auto device = checked_parse(input);
  if (!code || !device) return false;
  Reason reason;
  const bool runs = runs_on(*code, *device, Why(reason));
  require(runs == runs_on(*code, *device));
  require(runs == reason.code.empty());
  require(!runs || runs_on(TargetId{code->processor}, *device));
  return true;
}

}  // namespace rocd::fuzz
