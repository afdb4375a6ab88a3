#include "providers/builtin_gpu/kernels.hpp"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "providers/builtin_code.hpp"

namespace rocd::impl::builtin_gpu {
namespace {

// One launch's workgroups. HIP wants fewer than 2^32 threads along an axis.
constexpr std::array<int64_t, 3> kMostGrid = {(int64_t{1} << 31) / gpu::kMostThreads, 65535, 65535};

class Launcher {
 public:
  Launcher(const Hip& hip, const Log& log, FoundFile file)
      : hip_(hip), log_(log), file_(std::move(file)) {}

  /// The modules of the operation's kernels and of their merges. One thread at a time may load,
  /// while others launch what is loaded.
  void load(rocd_op op) {
    for (const gpu::KernelRow& row : gpu::kKernelRows) {
      if (row.op != op) continue;
      load_module(row.module);
      if (row.merge != gpu::kNoKernel) load_module(row_of(row.merge).module);
    }
  }

  void launch(LaunchPlan& plan, void* stream) const {
    bool started = false;
    for (const Step* step : plan.steps()) {
      if (step->entry == nullptr) continue;
      log_(ROCD_LOG_TRACE, "builtin-gpu launches {} on {} x {} x {} workgroups of {}",
           step->entry->name, step->grid[0], step->grid[1], step->grid[2], step->threads);
      gpu::GridOrigin origin{};
      for (origin.z = 0; origin.z < step->grid[2]; origin.z += kMostGrid[2]) {
        for (origin.y = 0; origin.y < step->grid[1]; origin.y += kMostGrid[1]) {
          for (origin.x = 0; origin.x < step->grid[0]; origin.x += kMostGrid[0]) {
            launch_part(plan, *step, origin, stream, std::exchange(started, true));
          }
        }
      }
    }
  }

 private:
  void load_module(gpu::Module module) {
    for (const gpu::EntryPoint& entry : gpu::kEntryPoints) {
      void*& function = functions_[&entry - gpu::kEntryPoints];
      if (row_of(entry.kernel).module != module || function != nullptr) continue;
      function = builtin_kernel(hip_, file_, entry);
    }
  }

  void launch_part(LaunchPlan& plan, const Step& step, gpu::GridOrigin origin, void* stream,
                   bool started) const {
    const auto extent = [&](int axis, int64_t first) {
      return static_cast<unsigned>(std::min(kMostGrid[axis], step.grid[axis] - first));
    };
    plan.set_origin(origin);
    const HipError result =
        hip_.launch(functions_[step.entry - gpu::kEntryPoints],
                    {extent(0, origin.x), extent(1, origin.y), extent(2, origin.z)}, step.threads,
                    plan.arguments, plan.argument_bytes, stream);
    try {
      hip_.check(result, step.entry->name);
    } catch (const Error& error) {
      // ROCD_OUT_OF_MEMORY promises that nothing was written.
      const bool clean = error.status() == ROCD_OUT_OF_MEMORY && !started;
      fail(clean ? ROCD_OUT_OF_MEMORY : ROCD_LAUNCH_FAILED, "builtin-gpu cannot launch: {}",
           error.what());
    }
  }

  const Hip& hip_;
  const Log& log_;
  FoundFile file_;
  void* functions_[std::size(gpu::kEntryPoints)] = {};
};

/// For its self-test.
class OneKernel final : public Kernels {
 public:
  OneKernel(const Launcher& launcher, gpu::Target target, const TestedKernel& kernel)
      : launcher_(launcher), hardware_{target, kComputeUnits}, kernel_(kernel) {}

  uint64_t workspace_bytes(const Problem& problem, const Launch&) override {
    return plan(problem, nullptr).workspace_bytes;
  }

  void launch(const Problem& problem, const Launch& launch) override {
    LaunchPlan planned = plan(problem, launch.workspace);
    launcher_.launch(planned, launch.stream);
  }

 private:
  /// Enough for a test's sums to be split, whatever the GPU has.
  static constexpr int kComputeUnits = 64;

  LaunchPlan plan(const Problem& problem, void* workspace) const {
    const bool merges = kernel_.merge != nullptr;
    for (const gpu::EntryPoint* entry : order_kernels(problem, hardware_.target)) {
      if (entry->name != std::string_view(kernel_.entry)) continue;
      LaunchPlan plan = make_plan(
          problem, hardware_, {entry, merges ? Splitting::kPlanned : Splitting::kNone}, workspace);
      if (merges == (plan.merge.entry != nullptr)) return plan;
    }
    throw Declined(
        {"feature", text("{} does not compute {}", kernel_.name(), summary(problem)), {}});
  }

  const Launcher& launcher_;
  Hardware hardware_;
  const TestedKernel& kernel_;
};

class BuiltinKernels final : public SelfTestedKernels {
 public:
  BuiltinKernels(Launcher launcher, const Hardware& hardware, const KernelTable& table)
      : launcher_(std::move(launcher)), hardware_(hardware), table_(table) {}

  uint64_t workspace_bytes(const Problem& problem, const Launch& launch) override {
    return plan(problem, launch.variant, nullptr).workspace_bytes;
  }

  [[nodiscard]] std::string variant_name(const Problem& problem, int variant) const override {
    return builtin_gpu::variant_name(problem, variant);
  }

  void launch(const Problem& problem, const Launch& launch) override {
    LaunchPlan planned = plan(problem, launch.variant, launch.workspace);
    launcher_.launch(planned, launch.stream);
  }

  bool plan_and_launch(const Problem& problem, const Launch& launch, Workspace& memory) override {
    LaunchPlan planned = plan(problem, launch.variant, memory.likely);
    if (planned.workspace_bytes > 0) {
      void* reserved = memory.reserve(planned.workspace_bytes);
      if (reserved != memory.likely) planned = plan(problem, launch.variant, reserved);
    }
    launcher_.launch(planned, launch.stream);
    return true;
  }

  void load_code(rocd_op op) override { launcher_.load(op); }

  [[nodiscard]] std::unique_ptr<Kernels> only(const TestedKernel& kernel) override {
    load_code(kernel.op);
    return std::make_unique<OneKernel>(launcher_, hardware_.target, kernel);
  }

 private:
  /// With the best kernel that the gate lets through. Sums stay whole if their merge is barred.
  LaunchPlan plan(const Problem& problem, int variant, void* workspace) const {
    const Reason* first_refusal = nullptr;
    for (const gpu::EntryPoint* entry : order_kernels(problem, hardware_.target, variant)) {
      if (const Reason* refusal = gate(table_.find(entry, problem.type, /*merged=*/false))) {
        if (first_refusal == nullptr) first_refusal = refusal;
        continue;
      }
      LaunchPlan plan =
          make_plan(problem, hardware_, {entry, splitting_of(problem, variant)}, workspace);
      if (plan.merge.entry != nullptr && gate(table_.find(entry, problem.type, /*merged=*/true))) {
        plan = make_plan(problem, hardware_, {entry, Splitting::kNone}, workspace);
      }
      return plan;
    }
    if (first_refusal == nullptr) fail(ROCD_INTERNAL_ERROR, "no kernel for {}", summary(problem));
    throw Declined(*first_refusal);
  }

  Launcher launcher_;
  Hardware hardware_;
  const KernelTable& table_;
};

}  // namespace

std::unique_ptr<Kernels> load_kernels(Loader& loader, const FoundFile& file,
                                      const Hardware& hardware, const KernelTable& table) {
  return std::make_unique<BuiltinKernels>(Launcher(loader.hip(), loader.log(), file), hardware,
                                          table);
}

}  // namespace rocd::impl::builtin_gpu
