// The known prebuilt releases, and the choice among them for a machine.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "provision/package.hpp"
#include "support/version.hpp"

namespace rocd::impl::provision {

/// The machine to fetch for. What is empty is unknown.
struct Target {
  std::string cpu;  ///< As `uname -m` prints it.
  std::string os;   ///< "ubuntu_22.04"
  std::optional<Version> hip;
  std::vector<std::string> archs;
  bool is_hip_stated = false;  ///< Then a ROCm must provide `hip`, and does not replace it.
};

struct Release {
  /// An archive, and whom it is for. An empty list means everyone.
  struct Part {
    Archive archive;
    std::vector<Version> hip;
    std::vector<std::string> archs;
  };

  std::string name;
  std::string version;
  std::string cpu;
  std::string os;  ///< Empty for any.
  std::string source;
  std::string note;
  std::optional<Version> provides_hip;
  std::vector<std::string> lacks_archs;  ///< GPUs that came after it.
  std::vector<Part> parts;

  [[nodiscard]] std::vector<std::string> hip_versions() const;
  [[nodiscard]] std::vector<std::string> archs() const;
};

/// Of two releases that suit a machine equally, the earlier is taken.
using Catalogue = std::vector<Release>;

struct Selection {
  const Release* release;
  Package package;
  std::vector<std::string> warnings;
};

/// `version` is empty for any. Throws ROCD_UNSUPPORTED if no release suits the target.
Selection select(const Catalogue& catalogue, const std::string& name, const std::string& version,
                 const Target& target);

}  // namespace rocd::impl::provision
