// A tuning result as it is stored, and as snapshots hold it.
#pragma once

#include "dispatch/tuning/result.hpp"
#include "support/json_fields.hpp"

namespace rocd::impl {

template <class Archive>
void fields(Archive& field, Contender& contender) {
  field("provider", contender.provider)("path", contender.path);
  field("fingerprint", contender.fingerprint)("variant", contender.variant);
  field("variant_name", contender.variant_name)("samples", contender.samples);
  field("median_ns", contender.median_ns)("low_ns", contender.low_ns);
  field("high_ns", contender.high_ns)("disqualified", contender.disqualified);
}

template <class Archive>
void fields(Archive& field, Tuning& tuning) {
  field("key", tuning.key)("class", tuning.problem_class)("problem", tuning.problem);
  field("contenders", tuning.contenders)("winner", tuning.winner);
  field("file", tuning.file)("lapse", tuning.why_void);
}

}  // namespace rocd::impl
