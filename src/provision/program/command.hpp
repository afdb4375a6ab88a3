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
  std::vector<Outcome> outcomes;
  std::vector<Preinstalled> preinstalled;
  Catalogue available;
};

Report run(const Options& options, Console& console);

}  // namespace rocd::impl::provision
