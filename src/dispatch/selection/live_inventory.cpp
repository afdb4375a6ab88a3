#include "dispatch/selection/inventory.hpp"

#include <algorithm>

#include "dispatch/tuning/store.hpp"

namespace rocd::impl {
namespace {

/// With this note, only a child process can find out safely whether the library works.
void reject_if_it_needs_probe(Candidate& candidate) {
  const auto note = std::ranges::find(candidate.notes, "needs_probe", &Reason::code);
  if (candidate.rejection || note == candidate.notes.end()) return;
  candidate.rejection = *note;
  candidate.notes.erase(note);
}

class LiveInventory final : public Inventory {
 public:
  LiveInventory(const Settings& settings, Loader& loader, Prober& prober)
      : settings_(settings), loader_(loader), prober_(prober) {}

  [[nodiscard]] bool is_live() const override { return true; }
  [[nodiscard]] std::string provider_rules() const override { return settings_.provider; }

  std::vector<Reason> warnings() override {
    std::vector<Reason> all = settings_.warnings;
    for (Reason& warning : loader_.warnings()) all.push_back(std::move(warning));
    return all;
  }

  Machine machine() override {
    Machine machine = detect_machine(settings_);
    try {
      if (machine.wsl) machine.gpus = prober_.list_gpus();
    } catch (const Declined& declined) {
      machine.findings.push_back(declined.reason());
    }
    return machine;
  }

  HipChoice runtime() override { return loader_.choose_hip(); }

  Candidates candidates(const Provider& provider, const Device& device) override {
    Candidates found = provider.discover(loader_, device);
    for (const auto& candidate : found) {
      if (!prober_.applies_to(*candidate)) reject_if_it_needs_probe(*candidate);
    }
    if (found.empty() && provider.name != nullptr) {
      found.push_back(absent_candidate(provider.name, provider.how_to_get));
    }
    return found;
  }

  std::optional<ProbeVerdict> verdict(const Candidate& candidate, const Device& device,
                                      Probed part) override {
    return prober_.recall(candidate, device, part);
  }

  std::vector<Tuning> tunings(const Device& device, rocd_op op, rocd_type type) override {
    return TuningStore(settings_.home, device, op, type).read_all();
  }

 private:
  const Settings& settings_;
  Loader& loader_;
  Prober& prober_;
};

}  // namespace

std::unique_ptr<Inventory> make_live_inventory(const Settings& settings, Loader& loader,
                                               Prober& prober) {
  return std::make_unique<LiveInventory>(settings, loader, prober);
}

}  // namespace rocd::impl
