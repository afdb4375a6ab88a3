// Bad input gets a status and a message with the argument and both values, and nothing is written.
#pragma once

#include <gmock/gmock.h>
#include <rocm_dispatch/rocm_dispatch.hpp>

#include <deque>
#include <functional>

namespace rocd {

class Validation : public testing::Test {
 protected:
  static constexpr int32_t kUntouched = 0x12345678;

  Tensor tensor(rocd_dtype dtype, const Dims& shape, rocd_device device = cpu) {
    return {blocks_.emplace_back(8192, kUntouched).data(), dtype, shape, device};
  }

  Tensor integers(const std::vector<int32_t>& values, const Dims& shape = {}) {
    const auto count = static_cast<int64_t>(values.size());
    return {integers_.emplace_back(values).data(), i32, shape.size() > 0 ? shape : Dims{count}};
  }

  void expect_refusal(rocd_status status, const std::string& words) const {
    EXPECT_EQ(status, ROCD_INVALID_ARGUMENT) << words;
    EXPECT_THAT(rocd_last_error(), testing::HasSubstr(words));
    for (const auto& block : blocks_) {
      ASSERT_EQ(std::ranges::count(block, kUntouched), std::ssize(block)) << words;
    }
  }

  /// Spoils a copy of a valid call in each way in turn, and then runs the valid one.
  template <class Operation>
  void expect_refusals(
      const Operation& valid,
      std::initializer_list<std::pair<const char*, std::function<void(Operation&)>>> cases) {
    for (const auto& [words, spoil] : cases) {
      Operation call = valid;
      spoil(call);
      detail::CCall structs({});
      const auto args = structs.args(call);
      expect_refusal(detail::entry(call).run(nullptr, &args, nullptr), words);
    }
    EXPECT_NO_THROW(static_cast<void>(Context().explain(valid)));
  }

  Attention attention() {
    return {.q = tensor(f16, {2, 4, 3, 8}),
            .k = tensor(f16, {2, 2, 5, 8}),
            .v = tensor(f16, {2, 2, 5, 6}),
            .out = tensor(f16, {2, 4, 3, 6})};
  }

  Gemm gemm() {
    return {.a = tensor(f32, {3, 4}), .b = tensor(f32, {4, 5}), .out = tensor(f32, {3, 5})};
  }

  Quantized weights() { return {.packed = tensor(u8, {64}), .absmax = tensor(f32, {2})}; }

 private:
  std::deque<std::vector<int32_t>> blocks_, integers_;
};

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a statement.
#define SPOIL(...) [&](auto& call) { __VA_ARGS__; }

}  // namespace rocd
