#include "dispatch/ranking/ranking.hpp"

namespace rocd::impl {

bool precedes(const Candidate& a, const Candidate& b, const Problem& problem, Why why) {
  const auto decide = [&](bool first, const char* because) {
    if (!first) return false;
    why.decline("outranked", "{} ({}) goes first: {}", a.provider, a.file.path, because);
    why.fix("To prefer this file, name it alone in ROCM_DISPATCH_LIB_PATH");
    return true;
  };
  if (a.file.is_override != b.file.is_override) {
    return decide(a.file.is_override, "ROCM_DISPATCH_LIB_PATH leads to it");
  }
  if (const Rank own = a.rank(problem), other = b.rank(problem); own.value != other.value) {
    return decide(own.value > other.value, other.is_lowered ? other.reason : own.reason);
  }
  if (a.provider != b.provider) {
    return decide(a.provider < b.provider, "their ranks are equal, and its name sorts first");
  }
  if (a.file.location != b.file.location) {
    return decide(a.file.location < b.file.location, "it is earlier in the search order");
  }
  if (a.file.is_hosts != b.file.is_hosts) {
    return decide(a.file.is_hosts, "the program has loaded it already");
  }
  if (a.version != b.version) return decide(a.version > b.version, "it is newer");
  if (a.preference != b.preference) {
    return decide(a.preference > b.preference, "it was built for a closer match to this machine");
  }
  return decide(a.file.path < b.file.path, "they are equally good, and its path sorts first");
}

bool is_permitted(const Candidate& candidate, const Request& request, Why why) {
  if (request.pinned == nullptr) {
    return request.rules.permits(candidate.provider, request.problem.op, why);
  }
  return same_name(candidate.provider, request.pinned) ||
         why.decline("not_forced", "the call asks for {}", request.pinned);
}

bool has_kernel(const Candidate& candidate, rocd_op op, rocd_type type, Why why) {
  if (candidate.rejection) return why.decline(*candidate.rejection);
  if ((candidate.operations & ROCD_BIT(op)) == 0) {
    return why.decline("operation", "it has no {}", op_name(op));
  }
  return (candidate.types & ROCD_BIT(type)) != 0 ||
         why.decline("type", "it has no {} in {}", op_name(op), type_name(type));
}

}  // namespace rocd::impl
