#include <algorithm>

#include "call.hpp"
#include "rows.hpp"

namespace rocd::python {
namespace {

Shape product_shape(const rocd_tensor& a, const rocd_tensor& b) {
  Shape shape(std::max({a.ndim, b.ndim, 2}));
  const auto from_end = [](const rocd_tensor& tensor, size_t back) {
    return back < sizes_of(tensor).size() ? sizes_of(tensor).rbegin()[static_cast<int>(back)] : 1;
  };
  for (size_t back = 0; back < shape.size(); ++back) {
    const bool of_b = back == 0 || (back >= 2 && from_end(a, back) == 1);
    shape[shape.size() - 1 - back] = from_end(of_b ? b : a, back);
  }
  return shape;
}

nb::object gemm(nb::handle a, nb::handle b, nb::handle c, nb::handle alpha, nb::handle beta,
                nb::handle dtype, nb::object out, nb::handle options) {
  Call call("a", a, options);
  rocd_gemm_args args{.present = ROCD_GEMM_HAS_ALPHA,
                      .a = call.first(),
                      .b = call.input("b", b),
                      .c = call.optional("c", c),
                      .alpha = to_real(alpha),
                      .beta = beta.is_none() ? (c.is_none() ? 0.0 : 1.0) : to_real(beta)};
  args.out = call.result("out", out, product_shape(*args.a, *args.b), dtype);
  call.run<&Library::gemm>(ROCD_OP_GEMM, "gemm", args);
  return out;
}

// x @ weight.T + bias, for x (..., K). A framework's views would take longer than a small product.
nb::object linear(nb::handle x, nb::handle weight, nb::handle bias) {
  Call call("a", x, nb::none(), true);
  const rocd_tensor& stored = *call.input("b", weight);
  if (stored.ndim != 2) invalid("weight must have two dimensions");
  const Matrix a = Matrix::rows_of(*call.first_as_rows());
  const Matrix b(stored, {stored.shape[1], stored.shape[0]},
                 {stride_of(stored, 1), stride_of(stored, 0)});
  nb::object result = nb::none();
  const Matrix out =
      Matrix::rows_of(*call.result("out", result, with_last_size(*call.first(), stored.shape[0])));
  rocd_gemm_args args{.a = &a.tensor,
                      .b = &b.tensor,
                      .c = call.optional("c", bias),
                      .out = &out.tensor,
                      .beta = bias.is_none() ? 0.0 : 1.0};
  call.run<&Library::gemm>(ROCD_OP_GEMM, "gemm", args);
  return result;
}

}  // namespace

void bind_gemm(nb::module_& module) {
  define(module, "gemm", gemm);
  define(module, "linear", linear);
}

}  // namespace rocd::python
