#include "kernels/gpu/fixture.hpp"

#include <dlfcn.h>

#include <cstdio>
#include <cstring>
#include <sstream>

#include "loader/elf_file.hpp"
#include "support/json.hpp"

namespace rocd::suite {
namespace {

constexpr int kSkipped = 77;

void note_launch(void* launched, rocd_log_level, const char* message) {
  constexpr const char* kLead = "builtin-gpu launches ";
  const char* found = std::strstr(message, kLead);
  if (found == nullptr) return;
  Launched one;
  std::string word;
  std::istringstream(found + std::strlen(kLead)) >> one.kernel >> word >> one.grid[0] >> word >>
      one.grid[1] >> word >> one.grid[2];
  static_cast<std::vector<Launched>*>(launched)->push_back(one);
}

}  // namespace

std::string chosen_code_object() {
  const Tensor matrix(nullptr, ROCD_DTYPE_F32, {1, 1}, kGpu);
  const std::string explanation =
      Context().explain(Gemm{.a = matrix, .b = matrix, .out = matrix}, {.provider = "builtin-gpu"});
  return impl::parse_json(explanation, "it")["chosen"]["path"];
}

kernels::Target chosen_target() {
  const impl::ElfFile file(chosen_code_object());
  kernels::Interface interface{};
  std::memcpy(&interface, file.exported_bytes(kernels::kInterfaceSymbol)->data(), sizeof interface);
  return interface.target;
}

void* hip_library() {
  for (const char* soname : {"libamdhip64.so.5", "libamdhip64.so.6", "libamdhip64.so.7"}) {
    if (void* hip = dlopen(soname, RTLD_NOW | RTLD_NOLOAD)) return hip;
  }
  return nullptr;
}

void* hip_symbol(const char* name) { return dlsym(hip_library(), name); }

OnGpu::OnGpu()
    : context_({.log_level = ROCD_LOG_TRACE, .log = note_launch, .log_user = &launched_}),
      stream_(context_, kGpu) {}

CallOptions OnGpu::options() const { return {.stream = stream_.get(), .provider = "builtin-gpu"}; }

OnGpu::Placements OnGpu::place(Trial& trial) const {
  trial.meet(context_, kGpu, options());
  Placements placements;
  for (Operand& operand : trial.operands) {
    placements.emplace_back(operand, context_, kGpu, Guard::bytes);
  }
  return placements;
}

void OnGpu::run(const Trial& trial) {
  launched_.clear();
  std::visit([&](const auto& call) { context_.run(call, options()); }, trial.operation());
}

uint64_t OnGpu::prepare(const Trial& trial) const {
  return std::visit([&](const auto& call) { return context_.prepare(call, options()); },
                    trial.operation())
      .workspace_bytes;
}

void OnGpu::expect_results(Trial& trial, const Placements& placements, bool served) const {
  if (served) trial.require_results();
  for (std::size_t i = 0; i < placements.size(); ++i) {
    EXPECT_EQ(trial.operands[i].fault(placements[i].read_back(stream_.get()), served, false), "")
        << trial.description();
  }
}

std::vector<std::string> OnGpu::launched_names() const {
  std::vector<std::string> names;
  names.reserve(launched_.size());
  for (const Launched& one : launched_) names.push_back(one.kernel);
  return names;
}

}  // namespace rocd::suite

/// With --vector, the tests are skipped unless the chosen kernels use no matrix cores.
int main(int argc, char** argv) try {
  using namespace rocd::suite;
  testing::InitGoogleTest(&argc, argv);
  const rocd_device_info device = rocd::Context().devices().front();
  if (device.device.type != ROCD_DEVICE_ROCM) {
    std::puts("there is no GPU");
    return kSkipped;
  }
  const bool vector = chosen_target().family == kernels::Family::kVector;
  std::printf("%s, on its %s\n", device.arch, vector ? "vector units" : "matrix cores");
  if (argc > 1 && std::string_view(argv[1]) == "--vector" && !vector) return kSkipped;
  return RUN_ALL_TESTS();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
