#include "dispatch/snapshot.hpp"

#include <algorithm>

#include "dispatch/json.hpp"
#include "dispatch/judgement.hpp"
#include "loader/files.hpp"

namespace rocd::impl {
namespace {

constexpr std::string_view kKind = "rocm-dispatch snapshot";
constexpr int kMaxDepth = 16;
constexpr std::size_t kMaxDevices = 1024;

// Each struct's fields are listed once, for a Writer and a Reader alike. Renaming one breaks
// stored snapshots; a new one must be optional.

template <class Archive>
void fields(Archive& field, Reason& reason) {
  field("code", reason.code)("message", reason.message)("fix", reason.fix);
}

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
  field("is_override", file.is_override);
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

struct Tried {
  rocd_op op = 0;
  std::optional<Reason> failure;
};

template <class Archive>
void fields(Archive& field, Tried& tried) {
  field("op", tried.op)("failure", tried.failure);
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

struct Contents {
  std::string kind;
  int format = 0;
  Version written_by;
  std::string provider_rules;
  std::vector<Reason> warnings, faults;
  Machine machine;
  HipChoice runtime;
  std::vector<Library> libraries;
};

template <class Archive>
void fields(Archive& field, Contents& all) {
  field("kind", all.kind)("format", all.format)("written_by", all.written_by);
  field("provider_rules", all.provider_rules)("warnings", all.warnings)("faults", all.faults);
  field("machine", all.machine)("runtime", all.runtime)("libraries", all.libraries);
}

template <class T>
concept Optional = requires(T value) { value.has_value(); };
template <class T>
concept List = requires(T value) { value.emplace_back(); };
template <class T>
concept Parsed = requires(T value) { T::parse(value.str()); };

class Writer {
 public:
  template <class T>
  static Json write(T& value) {
    if constexpr (std::is_same_v<T, std::string>) {
      return without_home(value);
    } else if constexpr (std::is_integral_v<T>) {
      return value;
    } else if constexpr (Parsed<T>) {
      return value.str();
    } else if constexpr (Optional<T>) {
      return value ? write(*value) : Json();
    } else if constexpr (List<T>) {
      Json list = Json::array();
      for (auto& item : value) list.push_back(write(item));
      return list;
    } else {
      Writer writer;
      fields(writer, value);
      return std::move(writer.object_);
    }
  }

  template <class T>
  Writer& operator()(const char* name, T& value) {
    object_[name] = write(value);
    return *this;
  }

 private:
  static std::string without_home(std::string value) {
    std::string home = environment_variable("HOME").value_or("");
    while (home.ends_with('/')) home.pop_back();
    if (!home.starts_with('/')) return value;
    for (std::size_t at = 0; (at = value.find(home + "/", at)) != std::string::npos; ++at) {
      value.replace(at, home.size(), "~");
    }
    return value;
  }

  Json object_;
};

class Reader {
 public:
  template <class T>
  static void read(const Json& json, const std::string& name, T& value) {
    const auto require = [&](bool holds, const char* what) {
      if (holds) return;
      fail(ROCD_INVALID_ARGUMENT, "{} is {}; it must be {}", name,
           json.is_primitive() ? dump(json).substr(0, 80) : json.type_name(), what);
    };
    if constexpr (std::is_same_v<T, std::string>) {
      require(json.is_string(), "a string");
      value = json.get<std::string>();
    } else if constexpr (std::is_same_v<T, bool>) {
      require(json.is_boolean(), "true or false");
      value = json.get<bool>();
    } else if constexpr (std::is_integral_v<T>) {
      require(json.is_number_unsigned()
                  ? std::in_range<T>(json.get<uint64_t>())
                  : json.is_number_integer() && std::in_range<T>(json.get<int64_t>()),
              "a whole number in range");
      value = json.get<T>();
    } else if constexpr (Parsed<T>) {
      const auto parsed = T::parse(json.is_string() ? json.get<std::string>() : "");
      require(parsed.has_value(), "a version or target id");
      value = *parsed;
    } else if constexpr (Optional<T>) {
      if (!json.is_null()) read(json, name, value.emplace());
    } else if constexpr (List<T>) {
      require(json.is_array(), "a list");
      for (const Json& item : json) {
        const std::string place = text("{}[{}]", name, value.size());
        read(item, place, value.emplace_back());
      }
    } else {
      require(json.is_object(), "an object");
      Reader reader(json, name);
      fields(reader, value);
    }
  }

  template <class T>
  Reader& operator()(const char* name, T& value) {
    const auto found = object_.find(name);
    read(found != object_.end() ? *found : Json(), text("{}.{}", name_, name), value);
    return *this;
  }

 private:
  Reader(const Json& object, const std::string& name) : object_(object), name_(name) {}

  const Json& object_;
  const std::string& name_;
};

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
                                      rocd_op op) override {
    for (const Library& library : all_.libraries) {
      if (library.device != device_name(device.id)) continue;
      if (library.facts.file.path != candidate.file.path) continue;
      const auto tried = std::ranges::find(library.tried, op, &Tried::op);
      if (tried != library.tried.end()) return ProbeVerdict{tried->failure};
    }
    return std::nullopt;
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
      libraries.push_back(std::move(library));
    }
  }
}

Json parse_json(std::string_view content) {
  const auto limit_depth = [](int depth, Json::parse_event_t, const Json&) {
    if (depth > kMaxDepth) fail(ROCD_INVALID_ARGUMENT, "it is nested deeper than {}", kMaxDepth);
    return true;
  };
  try {
    return Json::parse(content, limit_depth);
  } catch (const Json::exception& error) {
    fail(ROCD_INVALID_ARGUMENT, "it is not JSON: {}", printable(error.what()));
  }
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
  all.machine.gpus.clear();
  for (DeviceState* state : context.devices.listing().all()) {
    if (state->device.gpu) all.machine.gpus.push_back(*state->device.gpu);
    add_libraries(context, *state, all.libraries);
  }
  return dump(Writer::write(all));
}

std::unique_ptr<Survey> parse_snapshot(std::string_view content, const Settings& settings) {
  const Json json = parse_json(content);
  if (!json.is_object() || json.value("kind", Json()) != kKind) {
    fail(ROCD_INVALID_ARGUMENT, "its \"kind\" is not \"{}\"", kKind);
  }
  Contents all;
  Reader::read(json.value("format", Json()), "format", all.format);
  if (all.format < 1 || all.format > kSnapshotFormat) {
    fail(ROCD_INVALID_ARGUMENT, "it has format {}, and this version reads up to {}", all.format,
         kSnapshotFormat);
  }
  Reader::read(json, "snapshot", all);
  if (all.machine.cpu.levels.empty() || all.machine.gpus.size() > kMaxDevices) {
    fail(ROCD_INVALID_ARGUMENT, "it has {} CPU levels and {} GPUs; it needs one, and at most {}",
         all.machine.cpu.levels.size(), all.machine.gpus.size(), kMaxDevices);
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
