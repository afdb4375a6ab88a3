// What the helper is asked, and the lines in which it answers and in which verdicts are kept.
#pragma once

#include <rocm_dispatch/rocm_dispatch.h>
#include <string>
#include <string_view>
#include <vector>

#include "platform/machine.hpp"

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

/// A keyword and its values. Written on one line, with tabs between.
using Record = std::vector<std::string>;

std::string format_record(const Record& record);
std::vector<Record> parse_records(std::string_view lines);

/// The first record with this keyword and number of values, or null.
const Record* find_record(const std::vector<Record>& records, std::string_view keyword,
                          std::size_t values);

Record gpu_record(const Gpu& gpu);
std::vector<Gpu> gpus_in(const std::vector<Record>& records);

}  // namespace rocd::impl
