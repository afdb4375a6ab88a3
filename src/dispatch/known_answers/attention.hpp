#pragma once

#include "dispatch/known_answers/worked_attention.hpp"

namespace rocd::impl::known {

/// For either direction. Every query must see a key.
KnownCall attention(rocd_op op, rocd_type type, const AttentionShape& shape);

}  // namespace rocd::impl::known
