#include "array.hpp"
#include "openblas.hpp"

namespace rocd::bench {
namespace {

struct Shape {
  const char* name;
  int m, n, k;
};

constexpr Shape kShapes[] = {
    {"1024", 1024, 1024, 1024}, {"2048", 2048, 2048, 2048}, {"skinny", 16, 4096, 4096}};

class Product : public Workload {
 public:
  // With `peer`, that does the work instead of the library.
  Product(const Target& target, Type type, Shape shape, const OpenBlas* peer)
      : target_(target),
        peer_(peer),
        shape_(shape),
        a_(target, type, {shape.m, shape.k}),
        b_(target, type, {shape.n, shape.k}),
        out_(target, type, {shape.m, shape.n}) {
    flops = 2.0 * shape.m * shape.n * shape.k;
  }

  const char* run() override {
    if (peer_ == nullptr)
      return target_.run(
          Gemm{.a = a_.tensor(), .b = b_.tensor().transposed(), .out = out_.tensor()});
    out_.type().bytes() == sizeof(double) ? run_peer<double>() : run_peer<float>();
    return "OpenBLAS";
  }

  void check() override {
    out_.download();
    for (const int64_t index : spots(out_.size())) {
      Expected expected;
      for (int64_t k = 0; k < shape_.k; ++k) {
        expected.add(a_[index / shape_.n * shape_.k + k] * b_[index % shape_.n * shape_.k + k]);
      }
      expected.compare(out_, index);
    }
  }

 private:
  template <class T>
  void run_peer() const {
    peer_->gemm(shape_.m, shape_.n, shape_.k, a_.host<T>(), b_.host<T>(), out_.host<T>());
  }

  const Target& target_;
  const OpenBlas* peer_;
  Shape shape_;
  Array a_, b_, out_;
};

}  // namespace

void add_gemm(Cases& cases, const Target& target, const OpenBlas* openblas) {
  for (const Shape& shape : kShapes) {
    const std::string prefix = std::string("gemm/") + shape.name + "/";
    for (const Type& type : {kF64, kF32, kF16, kBf16}) {
      const auto on = [&](const OpenBlas* peer) {
        return [&target, type, shape, peer] {
          return std::make_unique<Product>(target, type, shape, peer);
        };
      };
      const std::string name = prefix + type.name;
      const bool is_in_blas = type.bytes() >= kF32.bytes();
      const bool quick = name == "gemm/1024/f32";
      cases.push_back({name, on(nullptr), Metric::kFlops,
                       is_in_blas ? name + "/openblas" : prefix + "f32", quick});
      if (is_in_blas && openblas != nullptr) {
        cases.push_back({.name = name + "/openblas",
                         .make = on(openblas),
                         .quick = quick,
                         .own_threads = true});
      }
    }
  }
}

}  // namespace rocd::bench
