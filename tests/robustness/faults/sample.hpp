// Tiny calls with known results. They belong to no context or device, and cost microseconds.
#pragma once

#include <rocm_dispatch/rocm_dispatch.hpp>

#include <string_view>
#include <variant>
#include <vector>

#include "framework/reference/reference.hpp"

namespace rocd::test {

/// No sample's output is larger. It is also a fit alignment for every provider.
inline constexpr std::size_t kOutputBytes = 512;

using Operation = std::variant<Gemm, Attention, Dequantize4bit, Matmul4bit>;

class Sample {
 public:
  static constexpr std::string_view kKinds[] = {"gemm", "gemm_f16", "attention", "dequantize",
                                                "matmul_4bit"};

  /// Samples of one kind differ in their values and sizes by `seed`.
  Sample(std::string_view kind, int seed);

  [[nodiscard]] std::string_view kind() const { return kind_; }

  /// All of them in one block, to be copied to the device.
  [[nodiscard]] const std::vector<char>& inputs() const { return inputs_; }

  [[nodiscard]] Operation operation(rocd_device device, const void* inputs, void* out) const;

  /// `out` is on the host.
  [[nodiscard]] bool is_right(const void* out) const;

 private:
  void compute_expected();

  std::string_view kind_;
  reference::Type type_;
  int64_t rows_;
  std::vector<char> inputs_;
  std::vector<double> expected_;
};

/// Returns the provider that served it. Throws rocd::Error.
const char* run(const Context& context, const Operation& operation, const CallOptions& options);

/// Ends the process with status 1 and the message, unless `condition` holds.
void require(bool condition, std::string_view message);

}  // namespace rocd::test
