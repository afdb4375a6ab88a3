#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <rocm_dispatch/rocm_dispatch.hpp>
#include <string_view>

#include "cli/commands.hpp"
#include "cli/output.hpp"

namespace rocd::cli {
namespace {

using Command = Exit (*)(const Options&);

constexpr const char* kFooter = R"(Exit status: 0 fine, 1 failed, 2 bad usage or input.

Environment:
  ROCM_DISPATCH_LIB_PATH       Files, folders or prefixes to search first
  ROCM_DISPATCH_PROVIDER       Force or exclude: NAME, OP=NAME, -NAME
  ROCM_DISPATCH_HERMETIC       1: search only that path and what was fetched
  ROCM_DISPATCH_HOME           The folder of fetched files and stored results
  ROCM_DISPATCH_PROBE          off: do not test a library before its first use
  ROCM_DISPATCH_PROBE_TIMEOUT  Seconds for that test (default 60)
  ROCM_DISPATCH_LOG            off, error, warn, info, debug or trace
  ROCM_DISPATCH_NUM_THREADS    CPU threads
  ROCM_DISPATCH_RECORD         A file in which to note the calls, for tune
  ROCM_DISPATCH_SYSROOT        Another root folder, or a snapshot to replay

Examples:
  rocm-dispatch doctor      # why is my GPU not used?
  rocm-dispatch help run    # the options of one command)";

/// An empty value, as from an unset shell variable, would otherwise pass for an absent one, and
/// "-" for the name of a file.
std::string fault_in_value(const std::string& given) {
  if (given == "-") return "\"-\" does not stand for standard input or output";
  return given.empty() ? "the value is empty" : "";
}

CLI::Option* add_value(CLI::App& app, const char* name, std::string& value, const char* placeholder,
                       const char* description) {
  return app.add_option(name, value, description)->type_name(placeholder)->check(fault_in_value);
}

/// `device_help` is null where --device is taken only to be refused with a reason.
void add_common_flags(CLI::App& app, Options& options, const char* device_help) {
  CLI::Option* device =
      add_value(app, "--device", options.device, "cpu|gpu:N", device_help ? device_help : "");
  if (device_help == nullptr) device->group("");
  add_value(app, "--provider", options.provider, "NAME", "Use only this provider");
  app.add_flag("--json", options.json, "Print JSON, for errors too");
}

void add_case(CLI::App& app, Options& options) {
  app.add_option("CASE", options.case_path, "One call: a safetensors file, or a problem in words")
      ->type_name("")
      ->required();
}

void add_replay(CLI::App& app, Options& options) {
  add_value(app, "--replay", options.replay_path, "FILE",
            "Answer for the machine in this snapshot");
}

void add_tune_arguments(CLI::App& app, Options& options) {
  app.add_option("FILE", options.files,
                 "Cases, problems in words, or files written by ROCM_DISPATCH_RECORD")
      ->type_name("");
  app.add_option_function<double>(
         "--seconds", [&](double seconds) { options.seconds = seconds; },
         "Time to spend on each contender (default 0.2)")
      ->type_name("S");
  app.add_flag("--dry-run", options.dry_run, "Measure, but store nothing");
  app.add_flag("--list", options.list, "Show the stored results");
  app.add_flag("--clear", options.clear, "Remove the stored results");
}

void add_commands(CLI::App& app, Options& options, Command& chosen) {
  constexpr const char* kOneDevice = "Use this device, not the recommended one";
  const auto add = [&](const char* name, Command command, const char* description,
                       const char* device_help, const std::vector<std::string>& examples) {
    CLI::App* subcommand = app.add_subcommand(name, description);
    subcommand->callback([&chosen, command] { chosen = command; });
    subcommand->footer("Examples:\n  rocm-dispatch " + join(examples, "\n  rocm-dispatch "));
    add_common_flags(*subcommand, options, device_help);
    return subcommand;
  };

  CLI::App* command = add("info", info, "Show the devices, the HIP runtime and each provider",
                          "Show only this device", {"info", "info --device gpu:0 --json"});
  add_replay(*command, options);

  command = add("doctor", doctor, "Say what is wrong with this machine, and the fix", nullptr,
                {"doctor", "doctor --snapshot machine.json"});
  add_replay(*command, options);
  add_value(*command, "--snapshot", options.snapshot_path, "FILE",
            "Save the machine's description, for --replay");
  command->add_flag("-v,--verbose", options.verbose, "Show every step, even when all is well");

  add("check", check, "Run known-answer tests on every device and provider",
      "Test only this device", {"check", "check --device gpu:0 --provider aotriton"});

  command = add("explain", explain, "Show every candidate for a call, with its verdict", kOneDevice,
                {"explain 'gemm f16 M=16 N=4096 K=4096 trans_b'",
                 "explain case.safetensors --replay machine.json"});
  add_case(*command, options);
  add_replay(*command, options);

  command = add("run", run, "Run a call, and compare with its expected values", kOneDevice,
                {"run case.safetensors", "run case.safetensors --device cpu -o out.safetensors"});
  add_case(*command, options);
  add_value(*command, "-o,--output", options.output_path, "OUT",
            "Write the outputs to a safetensors file");

  command =
      add("tune", tune, "Time providers and kernels, and keep the fastest",
          "Tune, list or clear for this device",
          {"tune problems.jsonl", "tune 'matmul_4bit bf16 M=1 N=4096 K=4096'", "tune --list"});
  add_tune_arguments(*command, options);
}

[[noreturn]] void reject_usage(CLI::App& app, const CLI::ParseError& error) {
  if (const std::vector<CLI::App*> named = app.get_subcommands(); !named.empty()) {
    reject("{}; see rocm-dispatch {} --help", error.what(), named.front()->get_name());
  }
  const std::vector<std::string> unknown = app.remaining();
  if (unknown.empty() || unknown.front().starts_with('-')) {
    reject("{}; see rocm-dispatch --help", error.what());
  }
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  reject("there is no command {}; the commands are {}", quote(unknown.front()), join(names));
}

/// Replaces this process with rocm-dispatch-fetch, which gets every argument but the command's
/// name.
[[noreturn]] void hand_over_to_fetch(int argc, char** argv, std::size_t words_after_it) {
  std::string program =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("rocm-dispatch-fetch");
  std::vector<char*> words(argv, argv + argc);
  words.erase(words.end() - 1 - static_cast<std::ptrdiff_t>(words_after_it));
  words.front() = program.data();
  words.push_back(nullptr);
  execv(program.c_str(), words.data());
  const std::string cause = impl::error_text(errno);
  fail(ROCD_RUNTIME_ERROR,
       "cannot run {}: {}. It is built only where libcurl, libarchive "
       "and OpenSSL are found",
       program, cause);
}

Exit parse_and_run(int argc, char** argv, Options& options) {
  std::string help_flag = "--help";
  if (argc > 1 && argv[1] == std::string_view("help")) argv[1] = help_flag.data();

  CLI::App app("Attention, GEMM and quantized products on whichever AMD GPU or CPU is present",
               "rocm-dispatch");
  app.set_version_flag("--version", text("rocm-dispatch {}", rocd_version()));
  app.footer(kFooter);
  app.get_formatter()->column_width(24);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.get_formatter()->label("REQUIRED", "");
  app.group("Commands");
  app.require_subcommand(0, 1);
  Command command = nullptr;
  add_common_flags(app, options, "Use only this device");
  add_commands(app, options, command);
  app.add_subcommand("fetch", "Install pinned prebuilt libraries")
      ->preparse_callback([&](std::size_t rest) { hand_over_to_fetch(argc, argv, rest); });
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    app.exit(help_or_version);
    return Exit::fine;
  } catch (const CLI::ParseError& error) {
    reject_usage(app, error);
  }
  if (command == nullptr) {
    if (!options.json) std::fprintf(stderr, "%s\n", app.help().c_str());
    reject("a command is required");
  }
  return command(options);
}

}  // namespace
}  // namespace rocd::cli

int main(int argc, char** argv) {
  using namespace rocd::cli;
  // Past a limit on file sizes, a write should fail as it does on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  // Looked for by hand, since it also governs how a command line that does not parse is reported.
  Options options{.json = std::find(argv, argv + argc, std::string_view("--json")) != argv + argc};
  try {
    const Exit exit = parse_and_run(argc, argv, options);
    finish_output();
    return static_cast<int>(exit);
  } catch (const std::exception& error) {
    return static_cast<int>(print_failure(failure_of(error), options.json));
  }
}
