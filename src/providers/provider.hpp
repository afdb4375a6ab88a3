// What the dispatcher needs from a provider: find files, judge problems, and launch.
#pragma once

#include <rocm_dispatch/provider.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "loader/loader.hpp"
#include "ops/problem.hpp"
#include "platform/hip.hpp"
#include "platform/machine.hpp"
#include "support/error.hpp"
#include "support/reason.hpp"

namespace rocd::impl {

/// Outlives every Candidate and Kernels made for it.
struct Device {
  rocd_device id;
  std::string arch;  ///< "gfx942" or "x86-64-v4".
  Cpu cpu;           ///< Of the host.
  std::optional<Gpu> gpu;
};

using Launch = rocd_launch;

struct KnownCall;
struct TestedKernel;

/// A candidate's place among providers, for one problem.
struct Rank {
  int value;  ///< Higher goes first.
  /// For explanations: what puts it ahead or, if `is_lowered`, behind its usual place.
  const char* reason = "";
  bool is_lowered = false;
};

/// A call's workspace, for a provider that learns its size only by planning.
class Workspace {
 public:
  /// Where `reserve` will put it, unless the memory must grow or belongs to a graph.
  void* likely = nullptr;

  virtual void* reserve(uint64_t bytes) = 0;

 protected:
  ~Workspace() = default;
};

/// A loaded library, set up for one device. Calls on one stream come one at a time, with the device
/// current; calls on different streams, and CPU calls, may overlap.
///
/// Throw Declined while no output can have been touched, and the next provider gets the call. Any
/// other Error ends it. If `launch.flags` says that the stream is capturing and first-use work is
/// left to do, throw ROCD_NOT_PREPARED.
class Kernels {
 public:
  virtual ~Kernels() = default;

  virtual uint64_t workspace_bytes(const Problem&, const Launch&) { return 0; }

  /// Does now whatever `launch` would allocate or wait for. `launch` must work without it.
  virtual void prepare(const Problem&, const Launch&) {}

  virtual void launch(const Problem& problem, const Launch& launch) = 0;

  /// `workspace_bytes` and `launch` in one, for GPU kernels that need not know of a capture and
  /// leave the current device alone. False if the provider has no such way.
  virtual bool plan_and_launch(const Problem&, const Launch&, Workspace&) { return false; }

  /// As rocd_provider's `variant_name`: empty past the last.
  [[nodiscard]] virtual std::string variant_name(const Problem&, int /*variant*/) const {
    return {};
  }

  /// The stream is idle and is being destroyed or released: drop whatever is kept for it.
  virtual void forget_stream(void* /*stream*/) {}
};

/// What inspection found.
struct CandidateFacts {
  std::string provider;
  FoundFile file;
  Version version;
  int preference = 0;  ///< Breaks ties of location and version; higher goes first.

  uint32_t operations = 0;  ///< As in rocd_manifest.
  uint32_t types = 0;
  uint32_t features = 0;

  std::optional<Reason> rejection;  ///< Set if it can serve nothing on this device.
  std::vector<Reason> notes;        ///< Worth telling, though no bar to using it.

  /// Shipped with this library, so not probed as a whole.
  bool builtin = false;
  /// An unknown release or experimental arch: needs a known-answer test even if probing is off.
  bool unproven = false;
  /// Its dependencies and the kernel data beside it. A probe's verdict is void when they change.
  std::vector<std::string> companions;
  /// Equal for candidates that draw the same dropout mask; 0 without dropout.
  uint64_t dropout_mask_id = 0;
};

/// One file, as judged for one device from its contents alone.
class Candidate : public CandidateFacts {
 public:
  virtual ~Candidate() = default;

  /// Whether it computes this problem right. Runs on every call, so it must be cheap, and it must
  /// work with nothing loaded. The operation, type and features have already been checked.
  [[nodiscard]] virtual bool supports(const Problem&, Why) const { return true; }

  /// Called until it succeeds, with the device current. Throws Declined.
  [[nodiscard]] virtual std::unique_ptr<Kernels> load(Loader& loader) const = 0;

  /// Of the problem, it may read only the operation and type, unless `ranks_by_shape`.
  [[nodiscard]] virtual Rank rank(const Problem&) const = 0;
  [[nodiscard]] virtual bool ranks_by_shape(rocd_op) const { return false; }

  /// For the probe, beside the operation's own: calls that reach kernels which those would miss.
  [[nodiscard]] virtual std::vector<KnownCall> known_calls(rocd_op op, rocd_type type) const;

  /// Empty unless `load` gives SelfTestedKernels.
  [[nodiscard]] virtual std::span<const TestedKernel> tested_kernels() const { return {}; }

  /// Those of them that can compute the problem alone, the best first.
  [[nodiscard]] virtual std::vector<const TestedKernel*> kernels_for(const Problem&) const {
    return {};
  }

  /// Whatever `supports` and `rank` depend on, besides the device and the facts above, as one
  /// number. A snapshot saves it, and gives it to `restore` once the facts are back in place.
  [[nodiscard]] virtual int64_t saved_state() const { return 0; }
  virtual void restore(int64_t /*saved_state*/) {}
};

using Candidates = std::vector<std::unique_ptr<Candidate>>;

struct Provider {
  const char* name;     ///< Null for plug-ins, whose manifests name them.
  int32_t device_type;  ///< ROCD_DEVICE_*; 0 for both.
  uint32_t operations;  ///< Its files are not even inspected for other operations.
  /// What to install, shown when `discover` finds no file.
  const char* how_to_get;
  /// One candidate for each file found, the rejected ones too. Loads nothing.
  Candidates (*discover)(Loader& loader, const Device& device);
  /// A candidate for a snapshot to fill in. It is never loaded.
  std::unique_ptr<Candidate> (*blank)(const Device& device);
  /// How the names of the library's own environment variables begin, with spaces between. A probe's
  /// verdict is void when one of them changes.
  const char* variables = nullptr;
};

template <class Kind>
std::unique_ptr<Candidate> make_blank([[maybe_unused]] const Device& device) {
  if constexpr (std::is_constructible_v<Kind, const Device&>) {
    return std::make_unique<Kind>(device);
  } else {
    return std::make_unique<Kind>();
  }
}

/// "provider (path)"
std::string title(const Candidate& candidate);

/// Those listed in providers/CMakeLists.txt.
std::span<const Provider* const> providers();

/// Stands in explanations for a provider of which no file was found.
std::unique_ptr<Candidate> absent_candidate(std::string_view provider, std::string_view how_to_get);

/// Records the file. Rejects the candidate if that is unreadable, and then returns false.
bool adopt_file(Candidate& candidate, const char* provider, const FoundFile& file);

/// Rejects the candidate, unless it already is, if its file cannot be loaded into this process.
/// Adds the dependencies to its companions.
LoadPlan check_loadable(Candidate& candidate, Loader& loader);

/// A rejection if `code` is known to hold nothing that runs on `gpu`.
std::optional<Reason> missing_gpu_code(const GpuCode& code, const Gpu& gpu);

/// A CPU library that runs on threads of its own, whatever a launch offers.
class SelfThreadedKernels : public Kernels {
 public:
  /// Why its speed says nothing about calls that are allowed `threads`, if it does not.
  [[nodiscard]] virtual std::optional<Reason> thread_mismatch(int threads) const = 0;
};

}  // namespace rocd::impl
