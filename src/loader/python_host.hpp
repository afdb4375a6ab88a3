// Where a Python finds its packages, worked out without running it.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace rocd::impl {

/// Of the running Python. Nothing if the host is none.
std::optional<std::string> python_prefix();

/// sys.path after PYTHONPATH, in its order, for the environment at `prefix`: its own packages, the
/// user's and those of its base, where it sees them, each with what its .pth files add.
std::vector<std::string> python_sites(const std::string& prefix);

}  // namespace rocd::impl
