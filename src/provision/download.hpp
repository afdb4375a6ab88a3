// The only code in the project that uses the network.
#pragma once

#include <cstdint>
#include <string>

#include "provision/package.hpp"

namespace rocd::impl::provision {

struct NetworkOptions {
  std::string mirror;  ///< A folder's URL. With one, no other address is tried.
  std::string proxy;   ///< Empty for that of https_proxy and the like.
  std::string ca_file;
  bool offline = false;
  int retries = 5;
  int timeout_seconds = 60;  ///< To connect, and between bytes.
};

/// Where `archive` is read from.
std::string address_of(const Archive& archive, const NetworkOptions& options);

/// Downloads into `folder`, going on from whatever an earlier call left there, and returns the
/// verified file's path. An archive without a hash is given that of what arrived.
std::string download(Archive& archive, const std::string& folder, uint64_t max_bytes,
                     const NetworkOptions& options);

}  // namespace rocd::impl::provision
