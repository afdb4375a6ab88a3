// Brings a store to hold the packages that are asked for.
#pragma once

#include <string>
#include <vector>

#include "provision/download.hpp"
#include "provision/store.hpp"
#include "provision/tree.hpp"

namespace rocd::impl::provision {

struct InstallOptions {
  NetworkOptions network;
  Limits limits;
  bool dry_run = false;
  bool locked = false;  ///< The store is to hold these packages, byte for byte, and no others.
  bool prune = false;   ///< Remove the others.
  bool trust_first_download = false;
};

enum class State { kPresent, kWanted, kInstalled, kUnwanted, kRemoved, kOther, kDamaged };

struct Outcome {
  State state;
  std::string entry;  ///< Empty for a package that has no hash yet.
  Package package;    ///< Empty for an entry without a manifest.
  std::vector<std::string> damage;
};

using Outcomes = std::vector<Outcome>;

Outcome outcome_of(const Entry& entry, State state);

/// Returns an outcome for each package, and then for each other entry. Nothing changes until every
/// package is verified and unpacked.
Outcomes install(const Store& store, const std::vector<Package>& packages,
                 const InstallOptions& options);

}  // namespace rocd::impl::provision
