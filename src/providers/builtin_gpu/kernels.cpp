#include "providers/builtin_gpu/kernels.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "loader/files.hpp"
#include "providers/code_object.hpp"

namespace rocd::impl::builtin_gpu {
namespace {

// One launch's workgroups. HIP wants fewer than 2^32 threads along an axis.
constexpr std::array<int64_t, 3> kMostGrid = {(int64_t{1} << 31) / gpu::kMostThreads, 65535, 65535};

struct Module {
  std::string image;  ///< HIP may go on reading it.
  std::array<void*, std::size(gpu::kVariants)> functions{};
};

std::unique_ptr<Module> load_module(const Hip& hip, const FoundFile& file) {
  const OpenFile opened(file.path);
  if (opened.status().identity() != file.elf->identity()) {
    throw Declined({"file_changed", text("{} changed after it was inspected", file.path),
                    "Create a new context"});
  }
  auto module = std::make_unique<Module>(Module{opened.read(0, opened.status().size)});
  std::array<const char*, std::size(gpu::kVariants)> names{};
  for (std::size_t i = 0; i < names.size(); ++i) names[i] = gpu::kVariants[i].name;
  load_code_object(hip, file.path, module->image, names, module->functions, "loading the kernels",
                   "Run `rocm-dispatch doctor`");
  return module;
}

/// Modules stay loaded, and contexts share them: queued work and captured graphs may outlive one.
const Module& shared_module(const Hip& hip, const FoundFile& file, int device) {
  struct Loaded {
    std::mutex mutex;
    std::map<std::pair<std::string, int>, std::unique_ptr<Module>> modules;
  };
  static Loaded& loaded = *new Loaded;
  const std::scoped_lock lock(loaded.mutex);
  std::unique_ptr<Module>& module = loaded.modules[{file.elf->identity(), device}];
  if (!module) module = load_module(hip, file);
  return *module;
}

class BuiltinKernels final : public Kernels {
 public:
  BuiltinKernels(const Hip& hip, const Log& log, const Module& module, const Hardware& hardware)
      : hip_(hip), log_(log), module_(module), hardware_(hardware) {}

  uint64_t workspace_bytes(const Problem& problem, const Launch& launch) override {
    return make_plan(problem, hardware_, nullptr, launch.variant).workspace_bytes;
  }

  [[nodiscard]] std::string variant_name(const Problem& problem, int variant) const override {
    return builtin_gpu::variant_name(problem, variant);
  }

  void launch(const Problem& problem, const Launch& launch) override {
    Plan plan = make_plan(problem, hardware_, launch.workspace, launch.variant);
    std::visit(
        [&](auto& arguments) {
          static_assert(offsetof(std::remove_reference_t<decltype(arguments)>, origin) == 0);
          Submission submission{arguments.origin, sizeof arguments, launch.stream};
          for (const Step* step : {&plan.setup, &plan.main, &plan.merge}) {
            if (step->variant) run(*step, submission);
          }
        },
        plan.arguments);
  }

 private:
  struct Submission {
    gpu::GridOrigin& origin;  ///< The start of the kernel's arguments.
    std::size_t bytes;
    void* stream;
    bool started = false;
  };

  void run(const Step& step, Submission& submission) const {
    log_(ROCD_LOG_TRACE, "builtin-gpu launches {} on {} x {} x {} workgroups of {}",
         step.variant->name, step.grid[0], step.grid[1], step.grid[2], step.threads);
    gpu::GridOrigin& origin = submission.origin;
    for (origin.z = 0; origin.z < step.grid[2]; origin.z += kMostGrid[2]) {
      for (origin.y = 0; origin.y < step.grid[1]; origin.y += kMostGrid[1]) {
        for (origin.x = 0; origin.x < step.grid[0]; origin.x += kMostGrid[0]) {
          run_part(step, submission);
        }
      }
    }
  }

  void run_part(const Step& step, Submission& submission) const {
    const auto extent = [&](int axis, int64_t first) {
      return static_cast<unsigned>(std::min(kMostGrid[axis], step.grid[axis] - first));
    };
    gpu::GridOrigin& origin = submission.origin;
    void* extra[] = {reinterpret_cast<void*>(hip::kLaunchBuffer), &origin,
                     reinterpret_cast<void*>(hip::kLaunchBufferSize), &submission.bytes,
                     reinterpret_cast<void*>(hip::kLaunchEnd)};
    const HipError result = hip_.hipModuleLaunchKernel(
        module_.functions[step.variant - gpu::kVariants], extent(0, origin.x), extent(1, origin.y),
        extent(2, origin.z), step.threads, 1, 1, 0, submission.stream, nullptr, extra);
    try {
      hip_.check(result, step.variant->name);
    } catch (const Error& error) {
      // ROCD_OUT_OF_MEMORY promises that nothing was written.
      const bool clean = error.status() == ROCD_OUT_OF_MEMORY && !submission.started;
      fail(clean ? ROCD_OUT_OF_MEMORY : ROCD_LAUNCH_FAILED, "builtin-gpu cannot launch: {}",
           error.what());
    }
    submission.started = true;
  }

  const Hip& hip_;
  const Log& log_;
  const Module& module_;
  Hardware hardware_;
};

}  // namespace

std::unique_ptr<Kernels> load_kernels(Loader& loader, const FoundFile& file, int device,
                                      const Hardware& hardware) {
  const Hip& hip = loader.hip();
  return std::make_unique<BuiltinKernels>(hip, loader.log(), shared_module(hip, file, device),
                                          hardware);
}

}  // namespace rocd::impl::builtin_gpu
