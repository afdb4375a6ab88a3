#include "dispatch/reports/snapshot.hpp"

#include <algorithm>
#include <map>

#include "dispatch/reports/homes.hpp"
#include "dispatch/reports/judgement.hpp"
#include "dispatch/self_test.hpp"
#include "dispatch/tuning/fields.hpp"
#include "loader/files.hpp"
#include "loader/steady_files.hpp"

namespace rocd::impl {

template <class Archive>
void fields(Archive& field, Cpu& cpu) {
  field("levels", cpu.levels)("name", cpu.name)("memory_bytes", cpu.memory_bytes);
  field("threads", cpu.usable_threads);
}

template <class Archive>
void fields(Archive& field, Gpu& gpu) {
  field("target", gpu.target)("physical_arch", gpu.physical_arch)("name", gpu.name);
  field("pci_address", gpu.pci_address)("memory_bytes", gpu.memory_bytes);
  field("wave_size", gpu.wave_size)("compute_units", gpu.compute_units);
  field("integrated", gpu.integrated)("unusable", gpu.unusable);
}

template <class Archive>
void fields(Archive& field, Machine& machine) {
  field("cpu", machine.cpu)("gpus", machine.gpus)("wsl", machine.wsl);
  field("findings", machine.findings)("visibility", machine.visibility_steps);
}

template <class Archive>
void fields(Archive& field, FoundFile& file) {
  field("path", file.path)("origin", file.origin)("location", file.location);
  std::optional<bool> is_hosts = file.is_hosts;
  field("is_override", file.is_override)("is_hosts", is_hosts);
  file.is_hosts = is_hosts.value();
}

template <class Archive>
void fields(Archive& field, std::pair<std::string, Reason>& rejected) {
  field("path", rejected.first)("reason", rejected.second);
}

template <class Archive>
void fields(Archive& field, HipChoice& hip) {
  field("file", hip.file)("problem", hip.problem)("loaded", hip.already_loaded);
  field("version", hip.version)("rocm_version", hip.rocm_version)("rejected", hip.rejected);
}

namespace {

constexpr std::string_view kKind = "rocm-dispatch snapshot";
constexpr std::size_t kMaxDevices = 1024;

struct Tried {
  rocd_op op = 0;
  std::optional<Reason> failure;
  std::optional<std::string> kernel;  ///< If that alone was tried.
};

template <class Archive>
void fields(Archive& field, Tried& tried) {
  field("op", tried.op)("failure", tried.failure)("kernel", tried.kernel);
}

struct Library {
  std::string device;
  std::string finder;  ///< The Provider's name; empty for a plug-in.
  CandidateFacts facts;
  int64_t trait = 0;
  std::vector<Tried> tried;
};

template <class Archive>
void fields(Archive& field, Library& library) {
  CandidateFacts& facts = library.facts;
  field("device", library.device)("finder", library.finder)("provider", facts.provider);
  field("file", facts.file)("version", facts.version)("preference", facts.preference);
  field("operations", facts.operations)("types", facts.types)("features", facts.features);
  field("rejection", facts.rejection)("notes", facts.notes)("builtin", facts.builtin);
  field("unproven", facts.unproven)("dropout_mask_id", facts.dropout_mask_id);
  field("trait", library.trait)("tried", library.tried);
}

struct SavedTuning {
  std::string device;
  rocd_op op = 0;
  rocd_type type = 0;
  Tuning result;
};

template <class Archive>
void fields(Archive& field, SavedTuning& saved) {
  field("device", saved.device)("op", saved.op)("type", saved.type)("result", saved.result);
}

struct Contents {
  std::string kind;
  int format = 0;
  Version written_by;
  std::string provider_rules;
  std::vector<Reason> warnings, faults;
  Machine machine;
  HipChoice runtime;
  std::vector<Library> libraries;
  std::optional<std::vector<SavedTuning>> tunings;
};

template <class Archive>
void fields(Archive& field, Contents& all) {
  field("kind", all.kind)("format", all.format)("written_by", all.written_by);
  field("provider_rules", all.provider_rules)("warnings", all.warnings)("faults", all.faults);
  field("machine", all.machine)("runtime", all.runtime)("libraries", all.libraries);
  field("tunings", all.tunings);
}

void hide_homes(Json& json, const HomeFilter& filter) {
  if (json.is_structured()) {
    for (Json& item : json) hide_homes(item, filter);
  } else if (auto* value = json.get_ptr<std::string*>()) {
    *value = filter.apply(*value);
  }
}

std::string finder_name(const Provider& provider) {
  return provider.name != nullptr ? provider.name : "";
}

class Replay final : public Survey {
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
      candidate->restore(library.trait);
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

void add_libraries(Context& context, DeviceState& state, std::vector<Library>& libraries) {
  for (const Provider* provider : providers()) {
    for (const Entry* entry : state.catalog.entries_of(*provider)) {
      const Candidate& candidate = entry->candidate();
      Library library{device_name(state.device.id), finder_name(*provider), candidate,
                      candidate.trait()};
      for (const rocd_op op : kOps) {
        if (candidate.rejection || (candidate.operations & ROCD_BIT(op)) == 0) continue;
        const auto tried = experience_of(context, state, *entry, op);
        if (tried && !candidate.builtin) library.tried.push_back({op, tried->failure});
      }
      for (const TestedKernel& kernel : candidate.tested_kernels()) {
        const auto tried = known_verdict(context, state, *entry, kernel);
        if (tried) library.tried.push_back({kernel.op, tried->failure, kernel.name()});
      }
      libraries.push_back(std::move(library));
    }
  }
}

void add_tunings(DeviceState& state, std::vector<SavedTuning>& tunings) {
  for_each_op_and_type([&](rocd_op op, rocd_type type) {
    for (const TunedOrder* tuned : state.catalog.route(op, type).tuned.all()) {
      tunings.push_back({device_name(state.device.id), op, type, tuned->tuning});
    }
  });
}

}  // namespace

std::string write_snapshot(Context& context, const std::vector<Reason>& faults) {
  Contents all{.kind = std::string(kKind),
               .format = kSnapshotFormat,
               .written_by = kLibraryVersion,
               .provider_rules = context.survey->provider_rules(),
               .warnings = context.survey->warnings(),
               .faults = faults,
               .machine = context.devices.machine(),
               .runtime = context.runtime()};
  all.machine.cpu.usable_threads = context.threads(all.machine.cpu).count;
  all.machine.gpus.clear();
  all.tunings.emplace();
  for (DeviceState* state : context.devices.listing().all()) {
    if (state->device.gpu) all.machine.gpus.push_back(*state->device.gpu);
    add_libraries(context, *state, all.libraries);
    add_tunings(*state, *all.tunings);
  }
  Json json = JsonWriter::write(all);
  const SteadyFiles steady;
  hide_homes(json, HomeFilter());
  return dump(json);
}

std::unique_ptr<Survey> parse_snapshot(std::string_view content, const Settings& settings) {
  const Json json = parse_json(content, "it");
  if (!json.is_object() || json.value("kind", Json()) != kKind) {
    fail(ROCD_INVALID_ARGUMENT, "its \"kind\" is not \"{}\"", kKind);
  }
  Contents all;
  JsonReader::read(json.value("format", Json()), "format", all.format);
  if (all.format < 1 || all.format > kSnapshotFormat) {
    fail(ROCD_INVALID_ARGUMENT, "it has format {}, and this version reads up to {}", all.format,
         kSnapshotFormat);
  }
  JsonReader::read(json, "snapshot", all);
  if (all.machine.cpu.levels.empty() || all.machine.gpus.size() > kMaxDevices) {
    fail(ROCD_INVALID_ARGUMENT, "it has {} CPU levels and {} GPUs; it needs one, and at most {}",
         all.machine.cpu.levels.size(), all.machine.gpus.size(), kMaxDevices);
  }
  if (!all.tunings) all.tunings.emplace();
  for (const SavedTuning& saved : *all.tunings) {
    if (saved.result.lapse || saved.result.winner < saved.result.contenders.size()) continue;
    fail(ROCD_INVALID_ARGUMENT, "its tuning of {} has no winner", saved.result.problem_class);
  }
  // Asking "what if I forced this?" is half the use of a snapshot.
  if (!settings.provider.empty()) all.provider_rules = settings.provider;
  return std::make_unique<Replay>(std::move(all));
}

std::unique_ptr<Survey> read_snapshot(const Settings& settings) {
  try {
    const OpenFile file(settings.snapshot);
    if (file.status().size > kMaxSnapshotBytes) {
      fail(ROCD_INVALID_ARGUMENT, "it has {} bytes, and the limit is {}", file.status().size,
           kMaxSnapshotBytes);
    }
    return parse_snapshot(file.read(0, file.status().size), settings);
  } catch (const Error& error) {
    fail(ROCD_INVALID_ARGUMENT, "{} is not a usable snapshot: {}", settings.snapshot, error.what());
  }
}

}  // namespace rocd::impl
