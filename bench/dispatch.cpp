// What the library itself costs: warm calls to a provider that does nothing, and a cold start.
#include <dlfcn.h>
#include <rocm_dispatch/provider.h>

#include "workload.hpp"

namespace rocd::bench {
namespace {

constexpr int64_t kDim = 128;
constexpr int64_t kMostKeys = 8192;

// Calls go through the C interface, with their arguments built once.
class Warm : public Workload {
 public:
  // Doing nothing would fail the probe.
  Warm()
      : context_({.lib_path = ROCD_NOTHING_PROVIDER, .provider = "nothing", .probe = ROCD_OFF}) {}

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
    void* library = dlopen(ROCD_NOTHING_PROVIDER, RTLD_NOW | RTLD_LOCAL);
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

// A new context detects the devices, finds and inspects the libraries, and ranks them.
class Cold : public Workload {
 public:
  explicit Cold(rocd_device device) : square_(nullptr, f32, {kDim, kDim}, device) {}

  const char* run() override {
    explanation_ =
        Context(rocd_context_options{}).explain(Gemm{.a = square_, .b = square_, .out = square_});
    return "explain";
  }

 private:
  Tensor square_;
  std::string explanation_;
};

}  // namespace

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
  cases.push_back(
      {"dispatch/cold", [&] { return std::make_unique<Cold>(target.device); }, Metric::kTime});
}

}  // namespace rocd::bench
