// How AOTriton's releases differ, and which GPUs each one serves.
#pragma once

#include <string>
#include <string_view>

#include "support/version.hpp"

namespace rocd::impl::aotriton {

/// The forward entry point. The v3 symbol never changes, so only the version tells its layout.
enum class Entry { kV2, kV2WithCounter, kV3Params1, kV3Params3 };

/// The backward entry point, likewise. kNone where its kernels' behaviour is not established.
enum class BackwardEntry { kNone, kV2, kV3Params1, kV3Params3, kV3Params6 };

/// How the kernels lie under aotriton.images/FAMILY/flash.
enum class Images { kEmbedded, kFolder, kZip, kFolderOrZip };

enum class LogBase { kTwo, kNatural };

struct Release {
  Version since;
  Entry entry;
  BackwardEntry backward;
  Images images;
  LogBase lse_base;
  int stride_multiple;  ///< What the kernels are compiled to assume of outer strides, in elements.
  int max_head_size;
  int max_head_size_gfx11;
  bool one_gfx11_family;  ///< gfx110x and gfx115x share the folder amd-gfx11xx.

  [[nodiscard]] bool has_backward() const { return backward != BackwardEntry::kNone; }
  [[nodiscard]] bool takes_windows() const { return entry >= Entry::kV3Params1; }
  [[nodiscard]] bool takes_two_head_sizes() const { return entry == Entry::kV3Params3; }
  [[nodiscard]] bool takes_counter() const { return entry != Entry::kV2; }
  [[nodiscard]] bool always_writes_lse() const { return entry == Entry::kV2; }
  /// Otherwise a packed call's LSE is padded to the longest sequence.
  [[nodiscard]] bool packs_lse() const { return entry == Entry::kV3Params3; }
};

inline constexpr Version kOldest = {0, 7, 0};
inline constexpr Version kFirstUnknown = {0, 15, 0};

/// For `version` from kOldest on. An unknown release is taken to be like the newest known one.
const Release& release_of(Version version);

enum class Support { kNone, kExperimental, kOfficial };

Support support_for(std::string_view processor, Version version);

/// The first release that serves `processor` at all; kFirstUnknown if no known one does.
Version first_release_for(std::string_view processor);

/// The folder under aotriton.images, such as "amd-gfx110x".
std::string image_family(std::string_view processor, const Release& release);

}  // namespace rocd::impl::aotriton
