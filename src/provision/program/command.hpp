// What `rocm-dispatch fetch` does, once its arguments are parsed.
#pragma once

#include <string>
#include <vector>

#include "provision/catalogue.hpp"
#include "provision/install.hpp"
#include "provision/request.hpp"

namespace rocd::impl::provision {

struct Options {
  Request request;
  InstallOptions install;
  std::string home;
  std::string lock_to_read;
  std::string lock_to_write;
  bool list = false;
  bool verify = false;
  bool remove = false;
};

struct Report {
  std::string store;
  Outcomes outcomes;
  std::vector<Preinstalled> preinstalled;
  Catalogue available;
};

Report run(const Options& options);

// On standard output.
void print_text(const Report& report, const Options& options);
void print_json(const Report& report, const Options& options);
void print_json_error(bool is_bad_input, std::string_view message);

}  // namespace rocd::impl::provision
