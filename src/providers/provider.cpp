#include "providers/provider.hpp"

#include <climits>

#include "ops/known_call.hpp"

namespace rocd::impl {

std::vector<KnownCall> Candidate::known_calls(rocd_op, rocd_type) const { return {}; }

std::unique_ptr<Candidate> absent_candidate(std::string_view provider,
                                            std::string_view how_to_get) {
  struct Absent final : Candidate {
    std::unique_ptr<Kernels> load(Loader&) const override { throw Declined(*rejection); }
    Rank rank(const Problem&) const override { return {INT_MIN}; }
  };
  auto absent = std::make_unique<Absent>();
  absent->provider = provider;
  absent->rejection = {"not_found", "no library was found on the search path",
                       std::string(how_to_get)};
  return absent;
}

std::string title(const Candidate& candidate) {
  if (candidate.file.path.empty()) return candidate.provider;
  return text("{} ({})", candidate.provider, candidate.file.path);
}

bool adopt_file(Candidate& candidate, const char* provider, const FoundFile& file) {
  candidate.provider = provider;
  candidate.file = file;
  candidate.rejection = file.unreadable;
  return !candidate.rejection;
}

LoadPlan check_loadable(Candidate& candidate, Loader& loader) {
  if (candidate.rejection) return {.rejection = candidate.rejection};
  LoadPlan plan = loader.plan(candidate.file);
  candidate.rejection = plan.rejection;
  candidate.notes.insert(candidate.notes.end(), plan.notes.begin(), plan.notes.end());
  for (const FoundFile& file : plan.files) {
    if (file.path != candidate.file.path) candidate.companions.push_back(file.path);
  }
  return plan;
}

std::optional<Reason> missing_gpu_code(const GpuCode& code, const Gpu& gpu) {
  if (!code.complete) return std::nullopt;
  std::optional<Reason> feature_mismatch;
  std::vector<std::string> found;
  for (const TargetId& target : code.targets) {
    Reason reason;
    if (runs_on(target, gpu.target, Why(reason))) return std::nullopt;
    if (target.processor == gpu.target.processor) feature_mismatch = reason;
    found.push_back(target.str());
  }
  if (feature_mismatch) return feature_mismatch;
  return Reason{"no_kernels_for_arch",
                text("no kernels for {}; it has {}", gpu.target.processor,
                     found.empty() ? "none at all" : join(found)),
                text("Install a build that includes {}", gpu.target.processor)};
}

}  // namespace rocd::impl
