#pragma once

#include <rocm_dispatch/rocm_dispatch.h>

#include <string>
#include <vector>

namespace rocd::impl {

/// What the host asks of the helper, on its command line.
struct ProbeRequest {
  bool lists_gpus = false;  ///< Otherwise it tests `library`.
  std::string sysroot;
  std::string provider;
  rocd_op op = 0;
  std::string kernel;       ///< One to test by itself, in the code object that `library` then is.
  std::string pci_address;  ///< Empty for the CPU.
  std::string target;
  std::vector<std::string> runtime, library;  ///< The host's own load plans.

  [[nodiscard]] std::vector<std::string> words() const;

  /// Reads up to a null pointer. Throws if they are not what `words` makes.
  static ProbeRequest parse(char** words);
};

}  // namespace rocd::impl
