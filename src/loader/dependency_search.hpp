// Finds the file for a DT_NEEDED name that nothing loaded answers to.
#pragma once

#include "loader/closure.hpp"

namespace rocd::impl {

/// `hip_path` is that of the runtime that the process has or is to get, if there is one.
/// `near_miss` is set to why a file of that name was passed over, if one was.
std::optional<FoundFile> find_dependency(const Surroundings& surroundings, const Member& member,
                                         const std::string& name, const std::string& hip_path,
                                         std::string& near_miss);

/// Whether the dynamic linker, left to itself, takes `file` when `member` asks for `name`.
bool linker_finds(const Surroundings& surroundings, const Member& member, const std::string& name,
                  const FoundFile& file);

}  // namespace rocd::impl
