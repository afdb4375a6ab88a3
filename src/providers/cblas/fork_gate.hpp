#pragma once

namespace rocd::impl::cblas {

/// Holds off `fork` for the length of a call. Before a fork, OpenBLAS stops its threads whatever
/// they are doing, and a child would inherit any lock that the call holds.
class ForkGate {
 public:
  ForkGate();
  ~ForkGate();
  ForkGate(const ForkGate&) = delete;
  ForkGate& operator=(const ForkGate&) = delete;

  /// After loading a library: makes the gate close before that library's own fork handler runs.
  static void precede_handlers();
};

}  // namespace rocd::impl::cblas
