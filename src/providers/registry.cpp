#include "providers/provider.hpp"

// ROCD_PROVIDERS is X(folder) for each folder in CMakeLists.txt.

namespace rocd::impl {

#define X(folder)                  \
  namespace folder {               \
  extern const Provider kProvider; \
  }
ROCD_PROVIDERS
#undef X

std::span<const Provider* const> providers() {
#define X(folder) &folder::kProvider,  // NOLINT(bugprone-macro-parentheses): a namespace
  static constexpr const Provider* kAll[] = {ROCD_PROVIDERS};
#undef X
  return kAll;
}

}  // namespace rocd::impl
