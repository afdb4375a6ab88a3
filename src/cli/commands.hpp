// A command is one function, in a file of its name, and one entry in main.cpp.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/output.hpp"

namespace rocd::cli {

/// As typed; empty if not given.
struct Options {
  std::string device;
  std::string provider;
  bool json = false;
  bool verbose = false;
  std::string replay_path;
  std::string snapshot_path;
  std::string case_path;
  std::string output_path;
  std::vector<std::string> files;
  std::optional<double> seconds;
  bool dry_run = false;
  bool list = false;
  bool clear = false;
};

Exit info(const Options& options);
Exit explain(const Options& options);
Exit run(const Options& options);
Exit check(const Options& options);
Exit doctor(const Options& options);
Exit tune(const Options& options);

}  // namespace rocd::cli
