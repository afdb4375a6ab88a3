// What a snapshot's JSON holds.
#pragma once

#include "dispatch/selection/inventory.hpp"
#include "dispatch/tuning/fields.hpp"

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

namespace snapshot {

inline constexpr std::string_view kKind = "rocm-dispatch snapshot";
inline constexpr std::size_t kMaxDevices = 1024;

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
  int64_t saved_state = 0;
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
  field("trait", library.saved_state)("tried", library.tried);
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

inline std::string finder_name(const Provider& provider) {
  return provider.name != nullptr ? provider.name : "";
}

}  // namespace snapshot
}  // namespace rocd::impl
