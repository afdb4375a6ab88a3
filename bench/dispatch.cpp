// What the library itself costs: warm calls to a provider that does nothing, and a cold start.
#include <dlfcn.h>
#include <rocm_dispatch/provider.h>
#include <unistd.h>

#include <filesystem>
#include <future>
#include <sstream>

#include "workload.hpp"

namespace rocd::bench {
namespace {

constexpr const char* kNothing = "librocm_dispatch_nothing.so";
constexpr int64_t kDim = 128;
constexpr int64_t kMostKeys = 8192;

// Doing nothing would fail the probe.
Context context_for_nothing() {
  return Context(
      {.lib_path = bench_file(kNothing).c_str(), .provider = "nothing", .probe = ROCD_OFF});
}

// Calls go through the C interface, with their arguments built once.
class Warm : public Workload {
 public:
  explicit Warm(Context context = context_for_nothing()) : context_(std::move(context)) {}

 protected:
  // Each operand gets memory of its own, which nothing touches.
  rocd_tensor operand(const int64_t* shape, const int64_t* strides, int32_t rank) {
    memory_.emplace_back(context_, cpu, 8 * kMostKeys * kDim * sizeof(float));
    return {memory_.back().data(), cpu, rank, f32, shape, strides, 0};
  }

  Context context_;

 private:
  std::vector<Buffer> memory_;
};

class WarmGemm : public Warm {
 public:
  const char* run() override {
    rocd::check(rocd_gemm(context_.get(), &args_, nullptr));
    return "nothing";
  }

 private:
  const int64_t shape_[2] = {kDim, kDim};
  const rocd_tensor a_ = operand(shape_, nullptr, 2);
  const rocd_tensor b_ = operand(shape_, nullptr, 2);
  const rocd_tensor out_ = operand(shape_, nullptr, 2);
  const rocd_gemm_args args_{.struct_size = sizeof(args_), .a = &a_, .b = &b_, .out = &out_};
};

// Decoding, with a cache that grows by a key each call.
class WarmAttention : public Warm {
 public:
  using Warm::Warm;

  const char* run() override {
    k_shape_[2] = k_shape_[2] % kMostKeys + 1;
    rocd::check(rocd_attention_forward(context_.get(), &args_, nullptr));
    return "nothing";
  }

 private:
  const int64_t q_shape_[4] = {1, 32, 1, kDim};
  int64_t k_shape_[4] = {1, 8, 1, kDim};
  const int64_t k_strides_[4] = {0, kMostKeys * kDim, kDim, 1};
  const rocd_tensor q_ = operand(q_shape_, nullptr, 4);
  const rocd_tensor k_ = operand(k_shape_, k_strides_, 4);
  const rocd_tensor v_ = operand(k_shape_, k_strides_, 4);
  const rocd_tensor out_ = operand(q_shape_, nullptr, 4);
  const rocd_attention_args args_{
      .struct_size = sizeof(args_), .q = &q_, .k = &k_, .v = &v_, .out = &out_};
};

class Direct : public Workload {
 public:
  Direct() {
    void* library = dlopen(bench_file(kNothing).c_str(), RTLD_NOW | RTLD_LOCAL);
    provider_ =
        library ? static_cast<const rocd_provider*>(dlsym(library, "rocd_provider_v1")) : nullptr;
    if (provider_ == nullptr) throw std::runtime_error(dlerror());
  }

  const char* run() override {
    rocd::check(provider_->launch(&problem_, &launch_, nullptr));
    return "nothing";
  }

 private:
  const rocd_provider* provider_;
  rocd_problem problem_{};
  rocd_launch launch_{};
};

// Two threads decode at once, in one context. The time is the slower one's.
class TwoThreads : public Workload {
 public:
  explicit TwoThreads(const Target& target) {
    if (target.cpu_threads < 2) throw Unavailable("it needs two threads");
  }

  const char* run() override { return first_.run(); }

  double time(int64_t calls) override {
    auto other = std::async(std::launch::async, [&] { return second_.time(calls); });
    const double own = first_.time(calls);
    return std::max(own, other.get());
  }

 private:
  const Context context_ = context_for_nothing();
  alignas(128) WarmAttention first_{context_};
  alignas(128) WarmAttention second_{context_};
};

std::string shell_word(const std::string& text) {
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? "'\\''" : std::string(1, c);
  return word + "'";
}

// See fresh_process.cpp. With a `last` argument, each call is a process; without, one makes all.
class InFreshProcess : public Workload {
 public:
  InFreshProcess(const char* name, const char* mode, const std::string& path, const char* last)
      : name_(name),
        command_(shell_word(std::filesystem::read_symlink("/proc/self/exe")) + " " +
                 kFreshProcessFlag + " " + mode + " " + shell_word(path) + " "),
        last_(last) {}

  const char* run() override { return time(last_ != nullptr ? 1 : 0), name_; }

  double time(int64_t calls) override {
    if (last_ == nullptr) return measure(command_ + std::to_string(calls));
    double seconds = 0;
    for (int64_t call = 0; call < calls; ++call) seconds += measure(command_ + last_);
    return seconds;
  }

 private:
  double measure(const std::string& command) {
    std::FILE* child = popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor)
    std::string reply(4096, '\0');
    if (child != nullptr) reply.resize(std::fread(reply.data(), 1, reply.size(), child));
    if (child == nullptr || pclose(child) != 0) throw std::runtime_error(command + ": " + reply);
    std::istringstream words(reply);
    double seconds = 0;
    words >> seconds;
    for (std::string name; words >> name;) words >> counts[name];
    return seconds;
  }

  const char* name_;
  std::string command_;
  const char* last_;
};

// Only a build tree with the tests has them.
std::string test_file(const std::string& path, const std::string& needed) {
  const std::string tests = bench_file("../../../tests/");
  if (access((tests + needed).c_str(), F_OK) != 0)
    throw Unavailable("it needs the tests' stand-ins");
  return std::filesystem::canonical(tests + path);
}

std::unique_ptr<Workload> rank_crowded_machine(const char* gpus) {
  const std::string machine = test_file("machines/crowded", "machines/crowded/dev/kfd");
  return std::make_unique<InFreshProcess>("rank", "rank", machine, gpus);
}

std::unique_ptr<Workload> call_stand_in_gpu() {
  if (access(bench_file("../rocm_dispatch_gpu_gfx942.hsaco").c_str(), F_OK) != 0) {
    throw Unavailable("it needs gfx942's kernels");
  }
  const std::string machine = test_file("machines/builtin_gfx942", "host_kernels/gfx942.so");
  return std::make_unique<InFreshProcess>("stand-in HIP", "gpu", machine, nullptr);
}

std::unique_ptr<Workload> load_hip(const Target& target) {
  const std::string path = hip_runtime_path(target.context);
  if (path.empty()) throw Unavailable("there is no HIP runtime");
  return std::make_unique<InFreshProcess>("dlopen", "dlopen", path, "");
}

}  // namespace

std::string bench_file(const std::string& name) {
  Dl_info library{};
  dladdr(rocd_version(), &library);
  return std::filesystem::path(library.dli_fname).parent_path() / "rocm_dispatch/bench" / name;
}

void add_dispatch(Cases& cases, const Target& target) {
  cases.push_back({"dispatch/gemm",
                   [] { return std::make_unique<WarmGemm>(); },
                   Metric::kOverhead,
                   {{"dispatch/direct", 40e-9}}});
  cases.push_back({"dispatch/attention",
                   [] { return std::make_unique<WarmAttention>(); },
                   Metric::kOverhead,
                   {{"dispatch/direct", 80e-9}},
                   true});
  cases.push_back({"dispatch/direct", [] { return std::make_unique<Direct>(); }, Metric::kTime});
  cases.push_back({"dispatch/attention/two-threads",
                   [&] { return std::make_unique<TwoThreads>(target); },
                   Metric::kTime,
                   {{"dispatch/attention", 0.95}}});
  cases.push_back({"dispatch/gpu", call_stand_in_gpu, Metric::kTime});
  cases.push_back({.name = "dispatch/cold",
                   .make = [] { return rank_crowded_machine("1"); },
                   .metric = Metric::kTime,
                   .rivals = {{"dispatch/dlopen-hip"}},
                   .most_seconds = 3e-3});
  cases.push_back({"dispatch/cold/every-gpu",
                   [] { return rank_crowded_machine("8"); },
                   Metric::kTime,
                   {{"dispatch/dlopen-hip"}}});
  cases.push_back({"dispatch/dlopen-hip", [&] { return load_hip(target); }, Metric::kTime});
}

}  // namespace rocd::bench
