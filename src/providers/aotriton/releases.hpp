// How AOTriton's releases differ, and which GPUs each one serves.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "support/reason.hpp"
#include "support/version.hpp"

namespace rocd::impl::aotriton {

/// Oldest first. The v3 symbol never changes, so only the version tells its layout.
enum class ForwardEntry { kV2, kV2WithCounter, kV3Params1, kV3Params3 };

/// Likewise. kNone where its kernels' behaviour is not established.
enum class BackwardEntry { kNone, kV2, kV3Params1, kV3Params3, kV3Params6 };

/// How each kernel lies under aotriton.images/FAMILY/flash.
enum class Images { kEmbedded, kFolder, kZip };

enum class LogBase { kTwo, kNatural };

/// The forward kernels among which AOTriton is left to choose.
enum class Backends { kTriton, kAny };

struct Release {
  Version since;
  ForwardEntry forward;
  BackwardEntry backward;
  Backends backends;
  Images images;
  LogBase lse_base;
  int stride_multiple;  ///< What the kernels are compiled to assume of outer strides, in elements.
  int max_head_size;
  int max_head_size_gfx11;
  bool one_gfx11_family;   ///< Every gfx11 GPU's images are in amd-gfx11xx.
  bool varlen_preprocess;  ///< Packed backward starts with a kernel of its own.
  bool known = true;

  [[nodiscard]] int head_size_limit(std::string_view processor) const {
    return processor.starts_with("gfx11") ? max_head_size_gfx11 : max_head_size;
  }
  [[nodiscard]] bool has_backward() const { return backward != BackwardEntry::kNone; }
  [[nodiscard]] bool always_writes_lse() const { return forward == ForwardEntry::kV2; }
  [[nodiscard]] bool takes_counter() const { return forward >= ForwardEntry::kV2WithCounter; }
  [[nodiscard]] bool takes_windows() const { return forward >= ForwardEntry::kV3Params1; }
  [[nodiscard]] bool takes_two_head_sizes() const { return forward >= ForwardEntry::kV3Params3; }
  /// Otherwise a packed call's LSE is padded to the longest sequence.
  [[nodiscard]] bool packs_lse() const { return forward >= ForwardEntry::kV3Params3; }
};

inline constexpr Version kOldest = {0, 7, 0};

/// The oldest release that gets every mask right, and so the oldest that a fix advises.
inline constexpr Version kOldestAdvised = {0, 11, 2};

/// For `version` from kOldest on. A line newer than any known is taken to be like the newest, but
/// without backward.
const Release& release_of(Version version);

/// The oldest release of which it `holds`.
Version first_release_that(bool (Release::*holds)() const);

/// Adds that fix to the refusal just made. Always false.
bool advise_installing(Version oldest, Why why);

enum class Support { kNone, kExperimental, kOfficial };

Support support_for(std::string_view processor, Version version);

/// The first release that serves `processor` at all, if any known one does.
std::optional<Version> first_release_for(std::string_view processor);

/// The folder under aotriton.images, such as "amd-gfx110x".
std::string image_family(std::string_view processor, const Release& release);

}  // namespace rocd::impl::aotriton
