// A program of its own, so that libcurl and libarchive are in no process that loads a HIP runtime.
#include <CLI/CLI.hpp>
#include <clocale>
#include <csignal>
#include <cstdio>

#include "provision/console.hpp"
#include "provision/program/command.hpp"

namespace rocd::impl::provision {
namespace {

constexpr int kFailed = 1;
constexpr int kBadInput = 2;

constexpr const char* kFooter = R"(Examples:
  rocm-dispatch fetch --dry-run    # what this machine would get
  rocm-dispatch fetch aotriton --hip-version 7.0 --arch gfx942,gfx1100
  rocm-dispatch fetch --list --write-lock app.lock
  rocm-dispatch fetch --locked app.lock

Exit status: 0 fine, 1 failed, 2 bad usage or input.)";

/// An empty value, as from an unset shell variable, would otherwise pass for an absent one.
template <class Value>
CLI::Option* add_value(CLI::App& app, const char* name, Value& value, const char* placeholder,
                       const char* description) {
  return app.add_option(name, value, description)
      ->type_name(placeholder)
      ->allow_extra_args(false)
      ->check([](const std::string& given) { return given.empty() ? "the value is empty" : ""; });
}

void add_choice_options(CLI::App& app, Options& options) {
  Request& request = options.request;
  app.option_defaults()->group("What to fetch (by default, what this machine needs)");
  add_value(app, "--hip-version", request.hip_version, "X.Y", "The HIP version to fetch for");
  add_value(app, "--arch", request.archs, "GFX,...", "The GPUs to fetch for");
  add_value(app, "--os", request.os, "NAME", "The system to fetch rocm for, like ubuntu_22.04");
  add_value(app, "--cpu", request.cpu, "NAME", "The CPU architecture to fetch for, like x86_64");
  add_value(app, "--rocm-version", request.rocm_version, "X.Y.Z", "The same as rocm=X.Y.Z");
  add_value(app, "--catalogue", request.catalogue, "FILE", "Use this, not the built-in catalogue");
  add_value(app, "--url", request.urls, "URL|FILE", "Make the component of these archives");
  add_value(app, "--sha256", request.hashes, "HASH", "The hash of an archive that has no pin");
  app.add_flag("--trust-first-download", options.install.trust_first_download,
               "Accept an archive that has no pin, and pin it");
  app.add_flag("--ignore-preinstalled", request.ignore_preinstalled,
               "Fetch despite AOTRITON_INSTALLED_PREFIX or MAGMA_HOME");
}

void add_store_options(CLI::App& app, Options& options) {
  app.option_defaults()->group("The store");
  add_value(app, "--home", options.home, "DIR", "In place of ROCM_DISPATCH_HOME");
  add_value(app, "--locked", options.lock_to_read, "FILE", "Reproduce this lock file exactly");
  add_value(app, "--write-lock", options.lock_to_write, "FILE", "Record the store in a lock file");
  app.add_flag("--prune", options.install.prune, "Remove every entry that is not asked for");
  app.add_flag("--dry-run", options.install.dry_run,
               "Print URLs and hashes, and leave the store as it is");
  app.add_flag("--list", options.list, "Show the store and the catalogue");
  app.add_flag("--verify", options.verify, "Hash every file in the store");
  app.add_flag("--remove", options.remove, "Remove the named components or entries");
}

void add_download_options(CLI::App& app, InstallOptions& install) {
  NetworkOptions& network = install.network;
  app.option_defaults()->group("Downloads");
  add_value(app, "--mirror", network.mirror, "URL|DIR", "Take every file from this folder");
  app.add_flag("--offline", network.offline, "Use local files only");
  add_value(app, "--proxy", network.proxy, "URL", "In place of https_proxy and http_proxy");
  add_value(app, "--cacert", network.ca_file, "FILE", "The certificate authorities to trust");
  add_value(app, "--retries", network.retries, "N", "Retries for each archive (default 5)")
      ->check(CLI::Range(0, 100).description(""));
  add_value(app, "--timeout", network.timeout_seconds, "SECONDS",
            "The longest wait for data (default 60)")
      ->check(CLI::Range(1, 86400).description(""));
  add_value(app, "--max-size", install.limits.bytes, "SIZE",
            "The largest download or package (default 64G)")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""));
  add_value(app, "--max-files", install.limits.files, "N",
            "The most files in a package (default 1000000)")
      ->check(CLI::PositiveNumber.description(""));
}

/// Refuses an option that would be ignored.
void exclude_conflicts(CLI::App& app) {
  const auto exclude = [&](const char* name, std::initializer_list<const char*> others) {
    for (const char* other : others) app.get_option(name)->excludes(other);
  };
  for (const char* name : {"--locked", "--list", "--verify", "--remove", "--url"}) {
    exclude(name, {"--hip-version", "--arch", "--os", "--cpu"});
  }
  for (const char* name : {"--locked", "--list", "--verify", "--remove"}) {
    exclude(name, {"--url", "--sha256", "--trust-first-download", "--rocm-version"});
  }
  for (const char* name : {"--list", "--verify", "--remove"}) {
    exclude(name, {"--locked", "--prune", "--ignore-preinstalled"});
  }
  exclude("--remove", {"--list", "--verify", "--write-lock"});
  exclude("--locked", {"COMPONENT", "--catalogue"});
  exclude("--url", {"--catalogue"});
}

/// Nothing if the help or the version was asked for, and has been printed.
std::optional<Options> parse(int argc, char** argv) {
  Options options;
  CLI::App app("Install pinned prebuilt libraries into the store, where the library finds them",
               "rocm-dispatch fetch");
  app.footer(kFooter);
  app.get_formatter()->column_width(26);
  app.add_option("COMPONENT", options.request.components,
                 "aotriton, bitsandbytes, magma or rocm, each with an\n"
                 "optional =VERSION (default: the first two)")
      ->type_name("");
  app.add_flag("--version")->description("Display program version information and exit");
  app.add_flag("--json")->disable_flag_override()->description("Print JSON, for errors too");
  add_choice_options(app, options);
  add_store_options(app, options);
  add_download_options(app, options.install);
  // Taken before the exclusions are added, which would bury it.
  const std::string help = app.help();
  exclude_conflicts(app);
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    std::fputs(help.c_str(), stdout);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    reject("{}; see rocm-dispatch fetch --help", error.what());
  }
  if (app.count("--version") != 0) {
    // `fetch aotriton --version 0.7b` must not pass for a fetch that succeeded.
    if (argc > 2)
      reject("--version prints this program's version; ask for a release as NAME=VERSION");
    std::printf("rocm-dispatch-fetch %s\n", kLibraryVersion.str().c_str());
    return std::nullopt;
  }
  if (options.lock_to_write == "-")
    reject("--write-lock needs a file; \"-\" is not standard output");
  options.install.locked = !options.lock_to_read.empty();
  std::string& mirror = options.install.network.mirror;
  if (!mirror.empty()) mirror = parse_url_or_path(mirror, "--mirror");
  return options;
}

int parse_and_run(int argc, char** argv, bool as_json) {
  const std::optional<Options> options = parse(argc, argv);
  if (!options) return 0;
  const Report report = run(*options);
  as_json ? print_json(report, *options) : print_text(report, *options);
  if (std::fflush(stdout) != 0) give_up("cannot write to standard output");
  if (!options->verify ||
      std::ranges::count(report.outcomes, State::kDamaged, &Outcome::state) == 0) {
    return 0;
  }
  say("the store is damaged; --remove those entries, and fetch them again");
  return kFailed;
}

int report_failures(int argc, char** argv) {
  const bool as_json = std::find(argv, argv + argc, std::string_view("--json")) != argv + argc;
  try {
    return parse_and_run(argc, argv, as_json);
  } catch (const std::exception& failure) {
    const auto* error = dynamic_cast<const Error*>(&failure);
    const bool is_bad_input = error != nullptr && error->status() == ROCD_INVALID_ARGUMENT;
    say(failure.what());
    if (as_json) print_json_error(is_bad_input, failure.what());
    return is_bad_input ? kBadInput : kFailed;
  }
}

}  // namespace
}  // namespace rocd::impl::provision

int main(int argc, char** argv) {
  // libarchive converts names to the locale's encoding, and AOTriton's are not ASCII.
  std::setlocale(LC_CTYPE, "C.UTF-8");
  // Past a limit on file sizes, a write should fail as it does on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return rocd::impl::provision::report_failures(argc, argv);
  } catch (...) {  // Even the report failed.
    return rocd::impl::provision::kFailed;
  }
}
