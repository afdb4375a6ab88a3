// What the machine that runs the command has, as the dispatcher would see it. Nothing is loaded.
#pragma once

#include <string>
#include <vector>

#include "loader/loader.hpp"
#include "platform/machine.hpp"
#include "provision/catalogue.hpp"

namespace rocd::impl::provision {

/// A library file, as its provider judges it for one GPU.
struct Verdict {
  std::string path;
  std::string arch;
  std::string problem;  ///< Empty if it is usable.
};

/// It sees each folder as it was when first asked about.
class ThisMachine {
 public:
  explicit ThisMachine(const Settings& settings);

  [[nodiscard]] Target target();
  [[nodiscard]] std::vector<Verdict> verdicts(const std::string& provider);
  [[nodiscard]] HipChoice hip() { return loader_.choose_hip(); }

 private:
  std::string sysroot_;
  Log log_;
  Loader loader_;
  Machine machine_;
};

}  // namespace rocd::impl::provision
