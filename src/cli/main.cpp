#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <new>
#include <rocm_dispatch/rocm_dispatch.hpp>
#include <string_view>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/session.hpp"

namespace rocd::cli {
namespace {

using Command = Exit (*)(const Options&);

/// An empty value, as from an unset shell variable, would otherwise pass for an absent one.
void add_value(CLI::App& app, const char* name, std::string& value, const char* placeholder,
               const char* description) {
  app.add_option(name, value, description)
      ->type_name(placeholder)
      ->check([](const std::string& given) { return given.empty() ? "the value is empty" : ""; });
}

void add_common_flags(CLI::App& app, Options& options) {
  add_value(app, "--device", options.device, "cpu|gpu:N",
            "Use this device, instead of the recommended one or all");
  add_value(app, "--provider", options.provider, "NAME", "Use only this provider");
  app.add_flag("--json")->description("Print JSON, for errors too");
}

void add_commands(CLI::App& app, Options& options, Command& chosen) {
  const auto add = [&](const char* name, Command command, const char* description) -> CLI::App& {
    CLI::App& subcommand = *app.add_subcommand(name, description);
    subcommand.callback([&chosen, command] { chosen = command; });
    add_common_flags(subcommand, options);
    return subcommand;
  };
  const auto takes_case = [&](CLI::App& subcommand) -> CLI::App& {
    subcommand.add_option("CASE", options.case_path, "One call, in a safetensors file")->required();
    return subcommand;
  };
  const auto replays = [&](CLI::App& subcommand) -> CLI::App& {
    add_value(subcommand, "--replay", options.replay_path, "FILE",
              "Answer for the machine in this snapshot");
    return subcommand;
  };
  replays(
      add("info", info, "Show the devices, the HIP runtime and the provider for each operation"));
  replays(takes_case(add("explain", explain, "Show every candidate for a call, with its verdict")));
  add_value(takes_case(add("run", run, "Run a call, and compare with its expected values")),
            "-o,--output", options.output_path, "OUT", "Write the outputs to a safetensors file");
  add("check", check, "Run known-answer tests on every device and provider");
  CLI::App& examine =
      replays(add("doctor", doctor, "Say what is wrong with this machine, and the fix"));
  add_value(examine, "--snapshot", options.snapshot_path, "FILE",
            "Save the machine's description, for --replay");
  examine.add_flag("-v,--verbose", options.verbose, "Show every step, even when all is well");
  CLI::App& measure =
      add("tune", tune, "Time every provider and kernel variant, and keep the fastest");
  measure.add_option("FILE", options.files, "Cases, or files written by ROCM_DISPATCH_RECORD");
  measure.add_option("--seconds", options.seconds, "Time to spend on each contender; default 0.2")
      ->type_name("S");
  measure.add_flag("--dry-run", options.dry_run, "Measure, but store nothing");
  measure.add_flag("--list", options.list, "Show the stored results");
  measure.add_flag("--clear", options.clear, "Remove the stored results");
}

Exit parse_and_run(int argc, char** argv, Options& options) {
  CLI::App app("Attention, GEMM and 4-bit operations on whichever AMD GPU, or CPU, is present.",
               "rocm-dispatch");
  app.set_version_flag("--version", text("rocm-dispatch {}", rocd_version()));
  app.footer("Exit status: 0 fine, 1 failed, 2 bad usage or input.");
  app.require_subcommand(0, 1);
  Command command = nullptr;
  add_common_flags(app, options);
  add_commands(app, options, command);
  app.add_subcommand("fetch", "Install pinned prebuilt libraries")
      ->preparse_callback([&](std::size_t rest) { hand_over_to_fetch(argc, argv, rest); });
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    app.exit(help_or_version);
    return Exit::fine;
  } catch (const CLI::ParseError& error) {
    reject("{}; see rocm-dispatch --help", error.what());
  }
  if (command == nullptr) reject("a command is required; see rocm-dispatch --help");
  return command(options);
}

Exit report_failures(int argc, char** argv) {
  // Looked for by hand, since it also governs how a command line that does not parse is reported.
  Options options{.json = std::find(argv, argv + argc, std::string_view("--json")) != argv + argc};
  try {
    const Exit exit = parse_and_run(argc, argv, options);
    finish_output();
    return exit;
  } catch (const Failure& failure) {
    return print_failure(failure, options.json);
  } catch (const Error& error) {
    return print_failure(failure_of(error), options.json);
  } catch (const std::bad_alloc&) {
    return print_failure({Exit::failed, "out of host memory"}, options.json);
  } catch (const std::exception& error) {
    return print_failure({Exit::failed, error.what()}, options.json);
  }
}

}  // namespace
}  // namespace rocd::cli

int main(int argc, char** argv) { return static_cast<int>(rocd::cli::report_failures(argc, argv)); }
