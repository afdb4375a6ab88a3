// How the test plug-ins compute an f32 GEMM.
#pragma once

#include <rocm_dispatch/provider.h>

#include "framework/reference/reference.hpp"

namespace rocd::test {

/// The right answer times `factor`.
inline void scaled_gemm(const rocd_gemm_problem& p, double factor) {
  const auto view = [](const rocd_view& of) -> reference::View {
    const int64_t* stride = of.stride;
    return {of.data, reference::Type::f32, {stride[0], stride[1], stride[2], stride[3]}};
  };
  reference::gemm({{p.batch[0], p.batch[1]},
                   p.m,
                   p.n,
                   p.k,
                   factor * p.alpha,
                   factor * p.beta,
                   view(p.a),
                   view(p.b),
                   view(p.c),
                   view(p.out)});
}

}  // namespace rocd::test
