#include "support/settings.hpp"

#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <numeric>

#include "support/error.hpp"

namespace rocd::impl {
namespace {

constexpr std::string_view kPrefix = "ROCM_DISPATCH_";

constexpr std::string_view kVariables[] = {"LIB_PATH",      "PROVIDER", "HERMETIC",    "HOME",
                                           "PROBE",         "LOG",      "NUM_THREADS", "SYSROOT",
                                           "PROBE_TIMEOUT", "RECORD"};

// Read by the build and by the Python package, not here.
constexpr std::string_view kOthersVariables[] = {"GPU_TARGETS", "LIBRARY", "TORCH"};

/// Quotes survive in env files, systemd units and `docker -e`.
std::string unquote(std::string_view value) {
  value = trim(value);
  const bool quoted = value.size() >= 2 && (value.front() == '"' || value.front() == '\'') &&
                      value.find(value.front(), 1) == value.size() - 1;
  return std::string(quoted ? trim(value.substr(1, value.size() - 2)) : value);
}

/// One setting's text, and where it came from for messages.
struct Typed {
  std::string source;
  std::string value;
};

class Sources {
 public:
  explicit Sources(bool use_environment) : use_environment_(use_environment) {}

  Typed get(std::string_view variable, const char* option = nullptr) const {
    if (option != nullptr) return {"options." + lower_case(variable), unquote(option)};
    const std::string name = std::string(kPrefix) + std::string(variable);
    if (!use_environment_) return {name, ""};
    return {name, unquote(environment_variable(name.c_str()).value_or(""))};
  }

 private:
  bool use_environment_;
};

std::string absolute_path(const std::string& source, std::string path) {
  if (path == "~" || path.starts_with("~/")) {
    const std::string home = environment_variable("HOME").value_or("");
    if (home.empty()) {
      reject("{} has \"{}\", but HOME is not set", source, path);
    }
    path.replace(0, 1, home);
  }
  // ".." stays, since it may follow a symbolic link.
  std::filesystem::path result;
  for (const auto& part : std::filesystem::absolute(path)) {
    if (!part.empty() && part != ".") result /= part;
  }
  return result.string();
}

std::string read_path(const Typed& typed) {
  return typed.value.empty() ? "" : absolute_path(typed.source, typed.value);
}

std::vector<std::string> read_path_list(const Typed& typed) {
  std::vector<std::string> paths;
  for (const std::string& piece : split(typed.value, ':')) {
    // An empty entry is not the working directory, as it would be to the dynamic linker.
    const std::string entry = unquote(piece);
    if (entry.empty()) continue;
    std::string path = absolute_path(typed.source, entry);
    if (std::ranges::find(paths, path) == paths.end()) paths.push_back(std::move(path));
  }
  return paths;
}

bool read_switch(const Typed& typed, rocd_switch option, const char* option_name, bool fallback) {
  if (option == ROCD_ON || option == ROCD_OFF) return option == ROCD_ON;
  if (option != 0) {
    reject("options.{} is {}; it must be 0, ROCD_ON or ROCD_OFF", option_name, option);
  }
  const std::string word = lower_case(typed.value);
  if (word.empty() || word == "auto") return fallback;
  if (word == "1" || word == "on" || word == "true" || word == "yes") return true;
  if (word == "0" || word == "off" || word == "false" || word == "no") return false;
  reject("{} is \"{}\"; it must be on, off or auto", typed.source, typed.value);
}

rocd_log_level read_log_level(const Typed& typed, rocd_log_level option,
                              std::vector<Reason>& warnings) {
  if (option < 0 || option > ROCD_LOG_TRACE) {
    reject("options.log_level is {}; it must be 0 or a ROCD_LOG_* value", option);
  }
  if (option != 0) return option;
  constexpr std::pair<std::string_view, rocd_log_level> kLevels[] = {
      {"", ROCD_LOG_WARN},        {"off", ROCD_LOG_OFF},     {"none", ROCD_LOG_OFF},
      {"0", ROCD_LOG_OFF},        {"error", ROCD_LOG_ERROR}, {"warn", ROCD_LOG_WARN},
      {"warning", ROCD_LOG_WARN}, {"info", ROCD_LOG_INFO},   {"debug", ROCD_LOG_DEBUG},
      {"trace", ROCD_LOG_TRACE}};
  for (const auto& [name, level] : kLevels) {
    if (name == lower_case(typed.value)) return level;
  }
  // Results do not depend on it, so it is no reason to refuse every call.
  warnings.push_back({"unknown_log_level",
                      text("{} is \"{}\", and is ignored", typed.source, typed.value),
                      "Use off, error, warn, info, debug or trace"});
  return ROCD_LOG_WARN;
}

std::optional<int> whole_number(std::string_view value, int most) {
  int count = 0;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), count);
  const bool whole = error == std::errc() && end == value.data() + value.size();
  return whole && count >= 0 && count <= most ? std::optional(count) : std::nullopt;
}

int read_threads(Typed typed, int option) {
  if (option != 0) typed = {"options.num_threads", std::to_string(option)};
  if (typed.value.empty()) {
    // OpenMP's variable is a list, one count per nesting level, and not ours to complain about.
    const std::string openmp = unquote(environment_variable("OMP_NUM_THREADS").value_or(""));
    return whole_number(trim(split(openmp, ',').front()), kMaxThreads).value_or(0);
  }
  if (const auto count = whole_number(typed.value, kMaxThreads)) return *count;
  reject("{} is \"{}\"; it must be a whole number from 1 to {}, or 0 for all", typed.source,
         typed.value, kMaxThreads);
}

int read_probe_timeout(Typed typed, int option) {
  constexpr int kMaxSeconds = 3600;
  if (option != 0) typed = {"options.probe_timeout", std::to_string(option)};
  if (typed.value.empty()) return Settings().probe_timeout;
  const int seconds = whole_number(typed.value, kMaxSeconds).value_or(0);
  if (seconds > 0) return seconds;
  reject("{} is \"{}\"; it must be a whole number of seconds from 1 to {}", typed.source,
         typed.value, kMaxSeconds);
}

std::string read_home(const Typed& typed) {
  if (!typed.value.empty()) return absolute_path(typed.source, typed.value);
  const std::string cache = environment_variable("XDG_CACHE_HOME").value_or("");
  if (cache.starts_with('/')) return absolute_path(typed.source, cache + "/rocm-dispatch");
  const std::string home = environment_variable("HOME").value_or("");
  return home.starts_with('/') ? absolute_path(typed.source, home + "/.cache/rocm-dispatch") : "";
}

std::string read_sysroot(const Typed& typed) {
  if (typed.value.empty()) return "";
  const std::string path = absolute_path(typed.source, typed.value);
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) {
    reject("{} is \"{}\", which does not exist", typed.source, path);
  }
  return path == "/" ? "" : path;
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

std::vector<Reason> mistyped_variables() {
  std::vector<Reason> warnings;
  if (getauxval(AT_SECURE) != 0 || environ == nullptr) return warnings;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view assignment = *entry;
    const std::string_view name = assignment.substr(0, assignment.find('='));
    if (lower_case(name.substr(0, kPrefix.size())) != lower_case(kPrefix)) continue;
    const std::string_view suffix = name.substr(kPrefix.size());
    const bool known = std::ranges::count(kVariables, suffix) != 0 ||
                       std::ranges::count(kOthersVariables, suffix) != 0;
    if (known && name.starts_with(kPrefix)) continue;
    const std::string_view nearest = std::ranges::min(kVariables, {}, [&](std::string_view other) {
      return edit_distance(lower_case(suffix), lower_case(other));
    });
    warnings.push_back({"unknown_variable", text("{} is not a setting, and is ignored", name),
                        text("The nearest setting is {}{}", kPrefix, nearest)});
  }
  return warnings;
}

}  // namespace

Settings read_settings(const rocd_context_options& options) {
  const bool use_environment = (options.flags & ROCD_CONTEXT_IGNORE_ENVIRONMENT) == 0;
  const Sources sources(use_environment);
  const std::string root = read_sysroot(sources.get("SYSROOT", options.sysroot));
  auto warnings = use_environment ? mistyped_variables() : std::vector<Reason>();
  std::error_code ignored;
  const bool is_snapshot = !root.empty() && !std::filesystem::is_directory(root, ignored);
  return {
      .lib_path = read_path_list(sources.get("LIB_PATH", options.lib_path)),
      .provider = sources.get("PROVIDER", options.provider).value,
      .home = read_home(sources.get("HOME", options.home)),
      .sysroot = is_snapshot ? "" : root,
      .snapshot = is_snapshot ? root : "",
      .record = read_path(sources.get("RECORD", options.record)),
      .hermetic = read_switch(sources.get("HERMETIC"), options.hermetic, "hermetic", false),
      .probe = read_switch(sources.get("PROBE"), options.probe, "probe", true),
      .probe_timeout = read_probe_timeout(sources.get("PROBE_TIMEOUT"), options.probe_timeout),
      .log_level = read_log_level(sources.get("LOG"), options.log_level, warnings),
      .num_threads = read_threads(sources.get("NUM_THREADS"), options.num_threads),
      .warnings = std::move(warnings),
  };
}

}  // namespace rocd::impl
