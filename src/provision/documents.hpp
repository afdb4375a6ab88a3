// Catalogues, lock files and manifests, as JSON. docs/fetching.md defines the last two.
#pragma once

#include <string>
#include <vector>

#include "provision/catalogue.hpp"
#include "support/json.hpp"

namespace rocd::impl::provision {

/// The built-in one if `path` is empty.
Catalogue read_catalogue(const std::string& path);
std::vector<Package> read_lock_file(const std::string& path);
Manifest read_manifest(const std::string& path);

Json package_json(const Package& package);
std::string lock_file_text(const std::vector<Package>& packages);
std::string manifest_text(const Manifest& manifest);

}  // namespace rocd::impl::provision
