#include "dispatch/selection/replay.hpp"

#include <algorithm>
#include <map>

#include "dispatch/selection/snapshot_format.hpp"
#include "loader/files.hpp"

namespace rocd::impl {
namespace {

using namespace snapshot;

class Replay final : public Inventory {
 public:
  explicit Replay(Contents contents) : all_(std::move(contents)) {
    for (const Library& library : all_.libraries) {
      by_finder_[{library.device, library.finder}].push_back(&library);
      for (const Tried& tried : library.tried) {
        verdicts_.try_emplace({library.device, library.facts.file.path, tried.op, tried.kernel},
                              ProbeVerdict{tried.failure});
      }
    }
    for (const SavedTuning& saved : *all_.tunings) {
      std::vector<Tuning>& results = tunings_[{saved.device, saved.op, saved.type}];
      // The file is on another machine, and nobody must take the name for one of this one's.
      results.emplace_back(saved.result).file.clear();
    }
  }

  [[nodiscard]] bool is_live() const override { return false; }
  [[nodiscard]] std::string provider_rules() const override { return all_.provider_rules; }
  [[nodiscard]] std::vector<Reason> recorded_faults() const override { return all_.faults; }
  std::vector<Reason> warnings() override { return all_.warnings; }
  Machine machine() override { return all_.machine; }
  HipChoice runtime() override { return all_.runtime; }

  Candidates candidates(const Provider& provider, const Device& device) override {
    Candidates restored;
    for (const Library* found : at(by_finder_, {device_name(device.id), finder_name(provider)})) {
      const Library& library = *found;
      const bool is_absent =
          library.facts.rejection && library.facts.rejection->code == "not_found";
      auto candidate = is_absent ? absent_candidate("", "") : provider.blank(device);
      static_cast<CandidateFacts&>(*candidate) = library.facts;
      candidate->restore(library.saved_state);
      restored.push_back(std::move(candidate));
    }
    return restored;
  }

  std::optional<ProbeVerdict> verdict(const Candidate& candidate, const Device& device,
                                      Probed part) override {
    const auto kernel = part.kernel != nullptr ? std::optional(part.name()) : std::nullopt;
    return at(verdicts_, {device_name(device.id), candidate.file.path, part.op, kernel});
  }

  std::vector<Tuning> tunings(const Device& device, rocd_op op, rocd_type type) override {
    return at(tunings_, {device_name(device.id), op, type});
  }

 private:
  /// Empty if there is none.
  template <class Key, class Value>
  static Value at(const std::map<Key, Value>& index, const std::type_identity_t<Key>& key) {
    const auto found = index.find(key);
    return found != index.end() ? found->second : Value();
  }

  using Text = std::string;

  Contents all_;
  // Each by device first.
  std::map<std::pair<Text, Text>, std::vector<const Library*>> by_finder_;
  std::map<std::tuple<Text, Text, rocd_op, std::optional<Text>>, std::optional<ProbeVerdict>>
      verdicts_;
  std::map<std::tuple<Text, rocd_op, rocd_type>, std::vector<Tuning>> tunings_;
};

}  // namespace

std::unique_ptr<Inventory> parse_snapshot(std::string_view content, const Settings& settings) {
  const Json json = parse_json(content, "it");
  if (!json.is_object() || json.value("kind", Json()) != kKind) {
    reject("its \"kind\" is not \"{}\"", kKind);
  }
  Contents all;
  JsonReader::read(json.value("format", Json()), "format", all.format);
  if (all.format < 1 || all.format > kSnapshotFormat) {
    reject("it has format {}, and this version reads up to {}", all.format, kSnapshotFormat);
  }
  JsonReader::read(json, "snapshot", all);
  if (all.machine.cpu.levels.empty() || all.machine.gpus.size() > kMaxDevices) {
    reject("it has {} CPU levels and {} GPUs; it needs one, and at most {}",
           all.machine.cpu.levels.size(), all.machine.gpus.size(), kMaxDevices);
  }
  if (!all.tunings) all.tunings.emplace();
  for (const SavedTuning& saved : *all.tunings) {
    if (saved.result.why_void || saved.result.winner < saved.result.contenders.size()) continue;
    reject("its tuning of {} has no winner", saved.result.problem_class);
  }
  // Asking "what if I forced this?" is half the use of a snapshot.
  if (!settings.provider.empty()) all.provider_rules = settings.provider;
  return std::make_unique<Replay>(std::move(all));
}

std::unique_ptr<Inventory> read_snapshot(const Settings& settings) {
  try {
    const OpenFile file(settings.snapshot);
    if (file.status().size > kMaxSnapshotBytes) {
      reject("it has {} bytes, and the limit is {}", file.status().size, kMaxSnapshotBytes);
    }
    return parse_snapshot(file.read(0, file.status().size), settings);
  } catch (const Error& error) {
    reject("{} is not a usable snapshot: {}", settings.snapshot, error.what());
  }
}

}  // namespace rocd::impl
