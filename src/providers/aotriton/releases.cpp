#include "providers/aotriton/releases.hpp"

#include "support/text.hpp"

namespace rocd::impl::aotriton {
namespace {

using enum Entry;
using enum Images;
using enum LogBase;
using Back = BackwardEntry;

// clang-format off
constexpr Release kReleases[] = {
    // since     forward         backward          images        LSE     stride head gfx11 one family
    {{0, 7, 0},  kV2,            Back::kNone,      kEmbedded,    kTwo,     16,  256,  256, false},
    {{0, 8, 0},  kV2,            Back::kNone,      kFolder,      kTwo,     16,  256,  256, false},
    {{0, 8, 2},  kV2,            Back::kNone,      kFolder,      kTwo,     16,  512,  512, false},
    {{0, 9, 0},  kV2WithCounter, Back::kV2,        kFolder,      kTwo,     16,  512,  512, false},
    {{0, 10, 0}, kV3Params1,     Back::kV3Params1, kFolder,      kTwo,     8,   512,  512, true},
    {{0, 11, 0}, kV3Params1,     Back::kV3Params3, kFolder,      kNatural, 8,   512,  256, true},
    {{0, 12, 0}, kV3Params3,     Back::kV3Params6, kFolder,      kNatural, 8,   512,  256, false},
    {{0, 13, 0}, kV3Params3,     Back::kV3Params6, kZip,         kNatural, 8,   512,  256, false},
    // Its own layout is version 4, but it translates version 3.
    {{0, 14, 0}, kV3Params3,     Back::kNone,      kFolderOrZip, kNatural, 8,   512,  256, false},
};

struct ArchSupport {
  std::string_view processor;
  Version since;
  Support support;
};

// A later row for a processor replaces an earlier one.
constexpr ArchSupport kArchs[] = {
    {"gfx90a",  {0, 7, 0},  Support::kOfficial},
    {"gfx942",  {0, 7, 0},  Support::kOfficial},
    {"gfx950",  {0, 9, 0},  Support::kExperimental},
    {"gfx950",  {0, 10, 0}, Support::kOfficial},
    {"gfx1100", {0, 7, 0},  Support::kOfficial},
    {"gfx1100", {0, 11, 0}, Support::kExperimental},
    {"gfx1100", {0, 11, 1}, Support::kOfficial},
    {"gfx1101", {0, 7, 0},  Support::kExperimental},
    {"gfx1102", {0, 11, 0}, Support::kExperimental},
    {"gfx1103", {0, 11, 1}, Support::kExperimental},
    {"gfx1150", {0, 11, 0}, Support::kExperimental},
    {"gfx1151", {0, 11, 0}, Support::kExperimental},
    {"gfx1151", {0, 12, 0}, Support::kOfficial},
    {"gfx1152", {0, 11, 2}, Support::kExperimental},
    {"gfx1153", {0, 11, 2}, Support::kExperimental},
    {"gfx1200", {0, 11, 0}, Support::kExperimental},
    {"gfx1201", {0, 9, 0},  Support::kExperimental},
    {"gfx1201", {0, 10, 0}, Support::kOfficial},
    {"gfx1250", {0, 12, 1}, Support::kExperimental},
};
// clang-format on

constexpr std::string_view kSharedFamilies[] = {"gfx110", "gfx115", "gfx120"};

}  // namespace

const Release& release_of(Version version) {
  const Release* found = kReleases;
  for (const Release& release : kReleases) {
    if (release.since <= version) found = &release;
  }
  return *found;
}

Support support_for(std::string_view processor, Version version) {
  // An unknown release may serve any processor for which it has images.
  Support found = version >= kFirstUnknown ? Support::kExperimental : Support::kNone;
  for (const ArchSupport& row : kArchs) {
    if (row.processor == processor && row.since <= version) found = row.support;
  }
  return found;
}

Version first_release_for(std::string_view processor) {
  for (const ArchSupport& row : kArchs) {
    if (row.processor == processor) return row.since;
  }
  return kFirstUnknown;
}

std::string image_family(std::string_view processor, const Release& release) {
  if (release.one_gfx11_family && processor.starts_with("gfx11")) return "amd-gfx11xx";
  for (const std::string_view family : kSharedFamilies) {
    if (processor.starts_with(family)) return text("amd-{}x", family);
  }
  return text("amd-{}", processor);
}

}  // namespace rocd::impl::aotriton
