// Input: a probe verdict, or the helper's reply. A checksum is added, as no mutation would keep
// one.
#include "dispatch/probe/records.hpp"
#include "dispatch/probe/verdict_cache.hpp"
#include "fuzz.hpp"
#include "support/hash.hpp"

namespace rocd::fuzz {
namespace {

using namespace impl;

constexpr uint64_t kKey = 0x0123456789abcdef;

std::string summary(const std::optional<ProbeVerdict>& verdict) {
  if (!verdict) return "none";
  const Reason reason = verdict->failure.value_or(Reason{"passed"});
  return format_record({verdict->subject, reason.code, reason.message, reason.fix,
                        std::to_string(verdict->time_limit_seconds)});
}

void check_records(std::string_view lines) {
  // However the pipe cuts a reply, its first records are the same.
  const std::vector<Record> records = parse_records(lines);
  const std::vector<Record> fewer = parse_records(lines.substr(0, lines.size() / 2));
  require(fewer.size() <= records.size() &&
          std::equal(fewer.begin(), fewer.end(), records.begin()));
  // No text can pass for a second field or record.
  const std::vector<Record> one = {{"failed", printable(lines)}};
  require(parse_records(format_record({"failed", std::string(lines)})) == one);
}

/// A damaged file is ignored, or says what it did before.
void check_damage(const ProbeVerdict& verdict, uint64_t choice) {
  const std::string whole = format_verdict(kKey, verdict);
  require(summary(parse_verdict(kKey, whole)) == summary(verdict));
  require(!parse_verdict(kKey + 1, whole));
  const std::size_t at = choice % whole.size();
  std::string garbled = whole;
  garbled[at] = static_cast<char>(choice >> 32);
  for (const std::string& damaged : {garbled, whole.substr(0, at)}) {
    const auto read = parse_verdict(kKey, damaged);
    require(!read || summary(read) == summary(verdict));
  }
}

}  // namespace

bool test_input(std::string_view input) {
  check_records(input);
  const std::string body(input);
  const uint64_t hash = stable_hash(body);
  check_damage({Reason{"code", body, body}, 7, body}, hash);
  (void)parse_verdict(kKey, body);

  const auto verdict = parse_verdict(kKey, text("{}checksum\t{:016x}\n", body, hash));
  if (!verdict) return false;
  require(verdict->time_limit_seconds >= 0);
  check_damage(*verdict, hash);
  return true;
}

}  // namespace rocd::fuzz
