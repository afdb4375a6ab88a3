// Finds, loads and launches a provider's fix-up kernels.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>

#include "loader/loader.hpp"

namespace rocd::impl {

std::string fixups_name(std::string_view provider, std::string_view processor);

/// The first such code object that has `kernel`.
std::optional<std::string> find_fixups(Loader& loader, const std::string& name, const char* kernel);

class FixupModule {
 public:
  /// Loads it on the current device. `names` must be static. Throws Declined.
  FixupModule(const Hip& hip, const std::string& path, std::span<const char* const> names);

  /// `kernel` indexes the names.
  template <class Args>
  void launch(std::size_t kernel, Args args, std::array<int64_t, 3> threads, void* stream) const {
    launch(kernel, &args, sizeof args, threads, stream);
  }

 private:
  void launch(std::size_t kernel, void* args, std::size_t bytes, std::array<int64_t, 3> threads,
              void* stream) const;

  const Hip& hip_;
  std::span<void* const> functions_;
};

}  // namespace rocd::impl
