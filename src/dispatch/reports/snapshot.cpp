#include "dispatch/reports/snapshot.hpp"

#include <algorithm>

#include "dispatch/reports/judgement.hpp"
#include "dispatch/self_test.hpp"
#include "dispatch/tuning/fields.hpp"
#include "loader/files.hpp"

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

void hide_home(Json& json, const std::string& home) {
  if (json.is_structured()) {
    for (Json& item : json) hide_home(item, home);
  } else if (auto* value = json.get_ptr<std::string*>()) {
    for (std::size_t at = 0; (at = value->find(home + "/", at)) != std::string::npos; ++at) {
      value->replace(at, home.size(), "~");
    }
  }
}

std::string finder_name(const Provider& provider) {
  return provider.name != nullptr ? provider.name : "";
}

class Replay final : public Survey {
 public:
  explicit Replay(Contents contents) : all_(std::move(contents)) {}

  [[nodiscard]] bool is_live() const override { return false; }
  [[nodiscard]] std::string provider_rules() const override { return all_.provider_rules; }
  [[nodiscard]] std::vector<Reason> recorded_faults() const override { return all_.faults; }
  std::vector<Reason> warnings() override { return all_.warnings; }
  Machine machine() override { return all_.machine; }
  HipChoice runtime() override { return all_.runtime; }

  Candidates candidates(const Provider& provider, const Device& device) override {
    Candidates restored;
    for (const Library& library : all_.libraries) {
      if (library.device != device_name(device.id) || library.finder != finder_name(provider)) {
        continue;
      }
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
    for (const Library& library : all_.libraries) {
      if (library.device != device_name(device.id)) continue;
      if (library.facts.file.path != candidate.file.path) continue;
      for (const Tried& tried : library.tried) {
        if (tried.op == part.op && tried.kernel == kernel) return ProbeVerdict{tried.failure};
      }
    }
    return std::nullopt;
  }

  std::vector<Tuning> tunings(const Device& device, rocd_op op, rocd_type type) override {
    std::vector<Tuning> found;
    for (const SavedTuning& saved : *all_.tunings) {
      if (saved.device == device_name(device.id) && saved.op == op && saved.type == type) {
        // The file is on another machine, and nobody must take the name for one of this one's.
        found.emplace_back(saved.result).file.clear();
      }
    }
    return found;
  }

 private:
  Contents all_;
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
  std::string home = environment_variable("HOME").value_or("");
  while (home.ends_with('/')) home.pop_back();
  if (home.starts_with('/')) hide_home(json, home);
  return dump(json);
}

std::unique_ptr<Survey> parse_snapshot(std::string_view content, const Settings& settings) {
  const Json json = parse_json(content);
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
