// From what the user typed to the packages to install.
#pragma once

#include <string>
#include <vector>

#include "provision/package.hpp"
#include "support/settings.hpp"

namespace rocd::impl::provision {

/// As typed; empty if not given.
struct Request {
  std::vector<std::string> components;  ///< NAME or NAME=VERSION.
  std::string catalogue;
  std::string hip_version;
  std::string rocm_version;
  std::string os;
  std::string cpu;
  std::vector<std::string> archs;
  std::vector<std::string> urls;
  std::vector<std::string> hashes;
  bool ignore_preinstalled = false;

  [[nodiscard]] bool is_for_this_machine() const {
    return hip_version.empty() && os.empty() && cpu.empty() && archs.empty();
  }
};

struct Preinstalled {
  std::string name;
  std::string path;
};

struct Resolution {
  std::vector<Package> packages;
  std::vector<Preinstalled> preinstalled;
};

Resolution resolve(const Request& request, const Settings& settings);

}  // namespace rocd::impl::provision
