// Makes a tiny library look like a HIP runtime. Every call succeeds and does nothing.
#include "platform/hip.hpp"

using rocd::impl::HipError;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments form a definition.
#define ROCD_DEFINE(required, result, name, parameters) \
  extern "C" [[gnu::visibility("default")]] result name parameters { return {}; }
// NOLINTEND(bugprone-macro-parentheses)
ROCD_HIP_FUNCTIONS(ROCD_DEFINE)
