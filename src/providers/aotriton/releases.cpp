#include "providers/aotriton/releases.hpp"

#include <algorithm>

#include "providers/vendor_file.hpp"

namespace rocd::impl::aotriton {
namespace {

using enum ForwardEntry;
using enum Backends;
using enum Images;
using enum LogBase;
using Back = BackwardEntry;

// clang-format off

/// Oldest first. A row holds until the next, and the last one to the end of its line.
constexpr Release kReleases[] = {
    //                                                                                  head size  one    varlen
    // since     forward         backward          backends images     LSE       stride any  gfx11 family preprocess
    {{0, 7, 0},  kV2,            Back::kNone,      kTriton, kEmbedded, kTwo,     16,    256, 256,  false, true},
    {{0, 8, 0},  kV2,            Back::kNone,      kTriton, kFolder,   kTwo,     16,    256, 256,  false, true},
    {{0, 8, 1},  kV2,            Back::kNone,      kTriton, kFolder,   kTwo,     16,    512, 512,  false, true},
    {{0, 9, 0},  kV2WithCounter, Back::kV2,        kTriton, kFolder,   kTwo,     16,    512, 512,  false, true},
    {{0, 10, 0}, kV3Params1,     Back::kV3Params1, kTriton, kFolder,   kTwo,     8,     512, 512,  true,  true},
    {{0, 11, 0}, kV3Params1,     Back::kV3Params3, kTriton, kFolder,   kNatural, 8,     512, 256,  true,  true},
    // These two also have assembly kernels, but load them for each thread and unload them when it
    // ends, whatever queued work or graph still uses them.
    {{0, 12, 0}, kV3Params3,     Back::kV3Params6, kTriton, kFolder,   kNatural, 8,     512, 256,  false, true},
    {{0, 13, 0}, kV3Params3,     Back::kV3Params6, kTriton, kZip,      kNatural, 8,     512, 256,  false, true},
    // Its own layouts are 4 and 7, but it translates 3 and 6.
    {{0, 14, 0}, kV3Params3,     Back::kV3Params6, kAny,    kZip,      kNatural, 8,     512, 256,  false, false},
    // Likewise, with 5 and 8.
    {{0, 15, 0}, kV3Params3,     Back::kV3Params6, kAny,    kZip,      kNatural, 8,     512, 256,  false, false},
};

struct ServedGpu {
  std::string_view processor;
  Version since;
  std::optional<Version> official_since;  ///< It is experimental until then.
};

/// CMakeLists.txt reads these rows too, and builds the fix-up kernels for each.
constexpr ServedGpu kGpus[] = {
    {"gfx908",  {0, 15, 0}},
    {"gfx90a",  {0, 7, 0},  Version{0, 7, 0}},
    {"gfx942",  {0, 7, 0},  Version{0, 7, 0}},
    {"gfx950",  {0, 9, 0},  Version{0, 10, 0}},
    {"gfx1100", {0, 7, 0},  Version{0, 7, 0}},
    {"gfx1101", {0, 7, 0}},
    {"gfx1102", {0, 11, 0}},
    {"gfx1103", {0, 11, 1}},
    {"gfx1150", {0, 11, 0}},
    {"gfx1151", {0, 11, 0}, Version{0, 12, 0}},
    {"gfx1152", {0, 11, 2}},
    {"gfx1153", {0, 11, 2}},
    {"gfx1200", {0, 11, 0}},
    {"gfx1201", {0, 9, 0},  Version{0, 10, 0}},
    {"gfx1250", {0, 12, 1}},
};

// clang-format on

/// Processors whose names differ only after one of these share a folder of images.
constexpr std::string_view kFamilies[] = {"gfx110", "gfx115", "gfx120"};

static_assert(std::ranges::is_sorted(kReleases, {}, &Release::since));
static_assert(kReleases[0].since == kOldest);

constexpr Release kUnknownRelease = [] {
  Release release = kReleases[std::size(kReleases) - 1];
  release.since = {release.since.major, release.since.minor + 1, 0};
  release.backward = Back::kNone;
  release.known = false;
  return release;
}();

const ServedGpu* find_gpu(std::string_view processor) {
  const auto* gpu = std::ranges::find(kGpus, processor, &ServedGpu::processor);
  return gpu == std::end(kGpus) ? nullptr : gpu;
}

}  // namespace

const Release& release_of(Version version) {
  if (version >= kUnknownRelease.since) return kUnknownRelease;
  return row_for(kReleases, version, &Release::since);
}

Version first_release_that(bool (Release::*holds)() const) {
  return std::ranges::find_if(kReleases, holds)->since;
}

bool advise_installing(Version oldest, Why why) {
  return why.asked() && why.fix("Install AOTriton {} or later", oldest.str());
}

Support support_for(std::string_view processor, Version version) {
  const ServedGpu* gpu = find_gpu(processor);
  if (gpu == nullptr || version < gpu->since) {
    // An unknown release may serve any processor for which it has images.
    return release_of(version).known ? Support::kNone : Support::kExperimental;
  }
  const bool official = gpu->official_since && version >= *gpu->official_since;
  return official ? Support::kOfficial : Support::kExperimental;
}

std::optional<Version> first_release_for(std::string_view processor) {
  const ServedGpu* gpu = find_gpu(processor);
  return gpu != nullptr ? std::optional(gpu->since) : std::nullopt;
}

std::string image_family(std::string_view processor, const Release& release) {
  if (release.one_gfx11_family && processor.starts_with("gfx11")) return "amd-gfx11xx";
  for (const std::string_view family : kFamilies) {
    if (processor.starts_with(family)) return text("amd-{}x", family);
  }
  return text("amd-{}", processor);
}

}  // namespace rocd::impl::aotriton
