#include "dispatch/tuning/store.hpp"

#include "dispatch/tuning/fields.hpp"
#include "dispatch/tuning/recorder.hpp"
#include "loader/files.hpp"
#include "loader/own_location.hpp"
#include "platform/sysfs.hpp"
#include "support/hash.hpp"

namespace rocd::impl {
namespace {

constexpr const char* kTuneAgain = "Run rocm-dispatch tune again";

/// For one kind of device, operation and type. The half that pruning leaves holds a full record.
constexpr std::size_t kMaxTunings = 2 * kMaxRecords;

/// Linkers put the headers and the build ID in the first page. Archives keep whole seconds only.
std::string build_stamp(const std::string& path) {
  constexpr uint64_t kFirstPage = 4096;
  try {
    const OpenFile file(path);
    const FileStatus& status = file.status();
    return text("{} {} ", status.size, status.modified_seconds) +
           file.read(0, std::min(status.size, kFirstPage));
  } catch (const Declined&) {
    return "unreadable";
  }
}

constexpr std::string_view kTuningKind = "rocm-dispatch tuning ";

std::string tuning_heading() { return text("{}{}\n", kTuningKind, kTuningFormat); }

/// Only the first line is relied on, as a later format may change all the rest.
std::optional<Reason> newer_format(std::string_view content) {
  if (!content.starts_with(kTuningKind)) return std::nullopt;
  content.remove_prefix(kTuningKind.size());
  const uint64_t format = parse_unsigned(content.substr(0, content.find('\n'))).value_or(0);
  if (format <= kTuningFormat) return std::nullopt;
  return Reason{"tuning_newer",
                text("the stored result has format {}, and this version reads up to {}", format,
                     kTuningFormat),
                "Upgrade rocm_dispatch, or remove the result with rocm-dispatch tune --clear"};
}

Tuning read_sound_tuning(uint64_t key, std::string_view content) {
  const std::optional<std::string> lines = unseal(content);
  if (!lines) reject("it is cut short or garbled");
  const std::string heading = tuning_heading();
  if (!lines->starts_with(heading)) {
    reject("it is not in format {}", kTuningFormat);
  }
  Tuning tuning;
  JsonReader::read(parse_json(std::string_view(*lines).substr(heading.size()), "it"), "result",
                   tuning);
  if (tuning.key != key) reject("it is for another class of problem");
  if (tuning.winner >= tuning.contenders.size()) reject("it has no winner");
  return tuning;
}

}  // namespace

std::string format_tuning(Tuning tuning) {
  return seal(tuning_heading() + dump(JsonWriter::write(tuning), /*indent=*/-1) + "\n");
}

Tuning parse_tuning(uint64_t key, std::string_view content) {
  if (auto newer = newer_format(content)) return {.key = key, .why_void = std::move(newer)};
  try {
    return read_sound_tuning(key, content);
  } catch (const Error& error) {
    return {.key = key,
            .why_void = Reason{"tuning_unreadable", text("its file is unusable: {}", error.what()),
                               kTuneAgain}};
  }
}

uint64_t contender_fingerprint(const std::string& path) {
  return stable_hash(build_stamp(own_path()) + build_stamp(path));
}

std::string hardware_name(const Device& device) {
  const std::string model = device.gpu ? text("{}cu", device.gpu->compute_units) : device.cpu.name;
  std::string name;
  for (const char c : text("{} {}", device.arch, model.substr(0, 100))) {
    const bool plain = (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
    if (plain || !name.ends_with('-')) name += plain ? c : '-';
  }
  return name;
}

TuningStore::TuningStore(const std::string& home, const Device& device, rocd_op op, rocd_type type)
    : folder_(home, text("tuning/{}/{}-{}", hardware_name(device), op_name(op), type_name(type)),
              kMaxTunings) {}

std::vector<Tuning> TuningStore::read_all() const {
  Fingerprints fingerprints;
  std::vector<Tuning> all;
  for (const uint64_t key : folder_.keys()) all.push_back(read(key, fingerprints));
  return all;
}

Tuning TuningStore::read(uint64_t key) const {
  Fingerprints fingerprints;
  return read(key, fingerprints);
}

Tuning TuningStore::read(uint64_t key, Fingerprints& fingerprints) const {
  const auto has_changed = [&](const Contender& contender) {
    const auto [known, is_new] = fingerprints.try_emplace(contender.path);
    if (is_new) known->second = contender_fingerprint(contender.path);
    return known->second != contender.fingerprint;
  };
  Tuning tuning = parse_tuning(key, folder_.read(key));
  tuning.file = folder_.path_of(key);
  const auto changed = std::ranges::find_if(tuning.contenders, has_changed);
  if (changed == tuning.contenders.end()) return tuning;
  tuning.why_void = Reason{"tuning_outdated",
                           file_status(changed->path)
                               ? text("{} or librocm_dispatch has changed since", changed->path)
                               : text("{} has been removed since", changed->path),
                           kTuneAgain};
  return tuning;
}

std::optional<std::string> TuningStore::write(Tuning& tuning) const {
  std::optional<std::string> problem = folder_.write(tuning.key, format_tuning(tuning));
  if (!problem) tuning.file = folder_.path_of(tuning.key);
  return problem;
}

}  // namespace rocd::impl
