#include "loader/loader.hpp"

#include <algorithm>
#include <set>

#include "loader/elf_layout.hpp"
#include "loader/hip_choice.hpp"
#include "loader/library_names.hpp"
#include "loader/load_checks.hpp"
#include "loader/steady_files.hpp"

namespace rocd::impl {
namespace {

// One for the process, whichever Loader came first. Like the library behind it, it is never freed.
std::atomic<const Hip*> process_hip = nullptr;

// Until an object is loaded or unloaded, the process is known to have no second runtime.
std::atomic<uint64_t> generation_with_one_hip = 0;

// False while the runtime, if there is one, is the host's doing.
std::atomic<bool> hip_is_ours = false;

/// Guarded by lock_caches().
std::set<Inode>& loaded_by_us() {
  static auto& inodes = *new std::set<Inode>;
  return inodes;
}

/// Without those whose files have since been replaced.
std::vector<std::string> loaded_by_host(const Process& process, const Wanted& wanted) {
  std::vector<std::string> paths;
  for (const LoadedObject& object : process.objects) {
    if (!object.inode || !wanted.has_name || !wanted.has_name(file_name_of(object.path))) continue;
    const auto status = file_status(object.path);
    if (!status || status->inode != *object.inode) continue;
    const auto lock = lock_caches();
    if (!loaded_by_us().contains(*object.inode)) paths.push_back(object.path);
  }
  return paths;
}

bool has_smi_name(std::string_view name) { return name.starts_with("librocm_smi64.so"); }

}  // namespace

struct Loader::State {
  struct Passed {
    uint64_t generation;
    std::shared_ptr<const ElfFile> elf;
    LoadPlan plan;
  };

  State(Settings given_settings, const Log& given_log)
      : settings(std::move(given_settings)),
        log(given_log),
        // Merely looking at a machine, as a dry run does, must not create its home.
        files(is_directory(settings.home) ? settings.home : "") {}

  const SearchPath& search() const {
    return search_path.get([&] { return SearchPath(settings); });
  }

  /// The process as it is now.
  std::shared_ptr<const Process> process() {
    const uint64_t generation = process_generation();
    {
      const auto lock = lock_caches();
      if (snapshot && snapshot->generation == generation) return snapshot;
    }
    std::shared_ptr<const Process> fresh = read_process();
    const auto lock = lock_caches();
    return snapshot = std::move(fresh);
  }

  HipChoice choose_hip(const Process& now) {
    std::map<std::string, Reason> failed;
    {
      const auto lock = lock_caches();
      if (hip_choice && hip_choice_generation == now.generation) return *hip_choice;
      failed = failed_runtimes;
    }
    const SteadyFiles steady;
    HipChoice choice = make_hip_choice({search(), now, files}, failed, log);
    warn_of_rejected_overrides(choice);
    const auto lock = lock_caches();
    if (failed.size() == failed_runtimes.size()) {
      hip_choice.emplace(choice);
      hip_choice_generation = now.generation;
    }
    return choice;
  }

  void warn_of_rejected_overrides(const HipChoice& choice) {
    for (const auto& [path, reason] : choice.rejected) {
      // Losing to an earlier entry of the same variable is what the user asked for.
      const bool outranked = reason.code == "second_hip_runtime" && choice.file->is_override &&
                             (!choice.already_loaded || hip_is_ours);
      if (outranked || !is_override(path) || !is_first_warning(path)) continue;
      log(ROCD_LOG_WARN, "{}, from ROCM_DISPATCH_LIB_PATH, is not used: {}", path, reason.message);
    }
  }

  bool is_override(const std::string& path) const {
    return std::ranges::any_of(search().locations, [&](const SearchLocation& location) {
      return location.is_override && location.path == (location.is_file ? path : parent_of(path));
    });
  }

  bool is_first_warning(const std::string& path) {
    const auto lock = lock_caches();
    return warned.insert(path).second;
  }

  LoadPlan plan(const FoundFile& file, const Process& now) {
    const SteadyFiles steady;
    return make_plan({search(), now, files}, file, [&] { return choose_hip(now); });
  }

  /// Each GPU's candidates are the same files. A plan that passed stands while nothing in it, or in
  /// the process, changes. Loading always plans afresh.
  LoadPlan recall_or_plan(const FoundFile& file, const Process& now) {
    const auto is_unchanged = [](const FoundFile& member) {
      return file_status(member.path) == member.elf->layout().status;
    };
    std::shared_ptr<const Passed> earlier;
    {
      const auto lock = lock_caches();
      if (const auto found = passed.find(file.path); found != passed.end()) earlier = found->second;
    }
    if (earlier && earlier->generation == now.generation && earlier->elf == file.elf &&
        std::ranges::all_of(earlier->plan.files, is_unchanged)) {
      return earlier->plan;
    }
    LoadPlan made = plan(file, now);
    if (made.rejection) return made;
    auto kept = std::make_shared<const Passed>(Passed{now.generation, file.elf, made});
    const auto lock = lock_caches();
    passed[file.path] = std::move(kept);
    return made;
  }

  /// With the loading lock held. Throws Declined.
  void* load(const FoundFile& file) {
    const auto now = process();
    const LoadPlan planned = plan(file, *now);
    if (planned.rejection) throw Declined(*planned.rejection);
    std::vector<std::string> paths;
    for (const FoundFile& member : planned.files) {
      const ElfLayout& layout = member.elf->layout();
      const bool is_last = &member == &planned.files.back();
      if (const LoadedObject* loaded = now->loaded_from(layout.status.inode)) {
        if (is_last) return open_loaded(*loaded);
      } else if (!is_last && is_hip_runtime(layout.dynamic, member.elf->symbols())) {
        // Loading it may fall on to another runtime, so plan again afterwards.
        load_hip();
        return load(file);
      } else {
        paths.push_back(member.path);
        const auto lock = lock_caches();
        loaded_by_us().insert(layout.status.inode);
      }
    }
    log(ROCD_LOG_DEBUG, "loading {}", join(paths));
    return load_exactly(paths);
  }

  /// With the loading lock held. Throws Declined.
  const Hip& load_hip() {
    while (true) {
      const auto now = process();
      const HipChoice choice = choose_hip(*now);
      if (choice.problem) throw Declined(*choice.problem);
      if (process_hip != nullptr) return *process_hip;
      if (choice.already_loaded) return adopt(open_loaded(*now->hip_runtimes().front()), choice);
      try {
        hip_is_ours = true;
        return adopt(load(*choice.file), choice);
      } catch (const Declined& declined) {
        hip_is_ours = false;
        const auto lock = lock_caches();
        failed_runtimes[choice.file->path] = declined.reason();
        hip_choice.reset();
        passed.clear();
      }
    }
  }

  const Hip& adopt(void* library, const HipChoice& choice) {
    process_hip = new Hip(library);
    log(ROCD_LOG_INFO, "HIP runtime: {} ({})", choice.file->path, choice.file->origin);
    return *process_hip;
  }

  const Settings settings;
  const Log& log;
  Lazy<SearchPath> search_path;
  FileCache files;

  // Guarded by lock_caches().
  std::shared_ptr<const Process> snapshot;
  std::optional<HipChoice> hip_choice;
  uint64_t hip_choice_generation = 0;
  std::map<std::string, Reason> failed_runtimes;
  std::map<std::string, std::shared_ptr<const Passed>> passed;  ///< By path.
  std::set<std::string> warned;
};

Loader::Loader(const Settings& settings, const Log& log)
    : state_(std::make_unique<State>(settings, log)) {}

Loader::~Loader() = default;

const Log& Loader::log() const { return state_->log; }

std::vector<FoundFile> Loader::find(const Wanted& wanted) {
  // What we loaded is on the search path already. Promoting it would make the
  // order depend on whether a call had come before.
  const auto process = state_->process();
  const auto runtimes = process->hip_runtimes();
  const std::string hip = runtimes.empty() || hip_is_ours ? "" : runtimes[0]->path;
  const std::vector<std::string> loaded = loaded_by_host(*process, wanted);
  std::vector<FoundFile> files =
      state_->files.find(state_->search().with_hosts(loaded, hip), wanted, state_->log);
  for (FoundFile& file : files) {
    file.is_hosts =
        std::ranges::any_of(loaded, [&](auto& path) { return same_file(path, file.path); });
  }
  return files;
}

FoundFile Loader::inspect(const std::string& path) { return state_->files.inspect(path); }

LoadPlan Loader::plan(const FoundFile& file) {
  return state_->recall_or_plan(file, *state_->process());
}

void* Loader::load(const FoundFile& file) {
  const auto lock = lock_loading();
  return state_->load(file);
}

HipChoice Loader::choose_hip() { return state_->choose_hip(*state_->process()); }

const Hip& Loader::hip() {
  if (const Hip* hip = process_hip) {
    if (process_generation() == generation_with_one_hip) return *hip;
    if (const auto now = state_->process(); now->hip_runtimes().size() == 1) {
      generation_with_one_hip = now->generation;
      return *hip;
    }
  }
  try {
    const auto lock = lock_loading();
    return state_->load_hip();
  } catch (const Declined& declined) {
    const Reason& reason = declined.reason();
    fail(ROCD_NO_DEVICE, "{}{}{}", reason.message, reason.fix.empty() ? "" : ". ", reason.fix);
  }
}

void* Loader::load_smi() {
  std::vector<FoundFile> files;
  const auto process = state_->process();
  for (const LoadedObject& object : process->objects) {
    if (has_smi_name(object.dynamic.soname)) files.push_back(inspect(object.path));
  }
  const auto is_smi = [](const ElfFile& elf) { return elf.exports("rsmi_init"); };
  if (files.empty()) files = find({has_smi_name, is_smi});
  for (const FoundFile& file : files) {
    try {
      if (file.elf && is_smi(*file.elf)) return load(file);
    } catch (const Declined& declined) {
      state_->log(ROCD_LOG_INFO, "{} is not used: {}", file.path, declined.reason().message);
    }
  }
  return nullptr;
}

std::vector<Reason> Loader::warnings() {
  const SteadyFiles steady;
  std::vector<Reason> warnings = state_->search().warnings;
  for (const SearchLocation& location : state_->search().locations) {
    // No provider will own up to a file that has neither a known name nor readable contents.
    if (!location.is_file || !file_status(location.path)) continue;
    if (const auto reason = inspect(location.path).unreadable) {
      warnings.push_back(
          {reason->code,
           text("{} names {}, but {}", location.origin, location.path, reason->message),
           reason->fix});
    }
  }
  return warnings;
}

}  // namespace rocd::impl
