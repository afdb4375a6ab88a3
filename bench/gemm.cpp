#include "operation.hpp"

namespace rocd::bench {
namespace {

struct ProductShape {
  const char* name;
  int64_t m, n, k;
};

constexpr ProductShape kShapes[] = {
    {"1024", 1024, 1024, 1024}, {"2048", 2048, 2048, 2048}, {"16rows", 16, 4096, 4096}};
constexpr ProductShape kLikeNf4{"512rows", 512, 4096, 4096};

class Product : public Operation {
 public:
  Product(const Target& target, Type type, ProductShape shape)
      : Operation(target),
        shape_(shape),
        a_(target, type, {shape.m, shape.k}),
        b_(target, type, {shape.n, shape.k}),
        out_(target, type, {shape.m, shape.n}) {
    define({"gemm", {&a_, &b_}, {&out_}}, [this](int64_t) {
      return Gemm{.a = a_.tensor(), .b = b_.tensor().transposed(), .out = out_.tensor()};
    });
    flops = static_cast<double>(2 * shape.m * shape.n * shape.k);
  }

  void check(std::string_view /*author*/) const override {
    for (const int64_t index : spots(out_.size())) {
      Expected expected;
      for (int64_t k = 0; k < shape_.k; ++k)
        expected.add(a_[index / shape_.n * shape_.k + k] * b_[index % shape_.n * shape_.k + k]);
      expected.compare(out_, index);
    }
  }

 private:
  ProductShape shape_;
  Array a_, b_, out_;
};

Case product(const Target& target, Type type, ProductShape shape, std::vector<Rival> rivals) {
  if (target.small) shape = {shape.name, shape.m > 16 ? shape.m / 16 : 16, 64, 64};
  const std::string name = std::string("gemm/") + shape.name + "/" + type.name;
  return {.name = name,
          .make = [&target, type, shape] { return std::make_unique<Product>(target, type, shape); },
          .rivals = std::move(rivals),
          .quick = name == "gemm/1024/f32",
          .limit = arithmetic_limit(type)};
}

}  // namespace

void add_gemm(Cases& cases, const Target& target) {
  for (const ProductShape& shape : kShapes) {
    cases.push_back(product(target, kF64, shape, {{"MKL|OpenBLAS"}}));
    cases.push_back(
        product(target, kF32, shape, {{"MKL|OpenBLAS|zentorch|zentorch prepacked", 1}}));
    cases.push_back(product(target, kF16, shape, {{cases.back().name, 0.9}}));
    cases.push_back(product(target, kBf16, shape, {{"PyTorch|zentorch|zentorch prepacked", 1}}));
  }
  cases.push_back(product(target, kBf16, kLikeNf4, {}));
}

}  // namespace rocd::bench
