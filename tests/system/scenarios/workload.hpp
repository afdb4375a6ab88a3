// Small calls through the public API whose results are checked, for tests that are about something
// other than arithmetic.
#pragma once

#include <rocm_dispatch/rocm_dispatch.hpp>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace rocd::test {

class Workload {
 public:
  /// `kind` is "gemm" (f32), "attention" (f16, causal) or "dequantize" (f32).
  Workload(const Context& context, std::string_view kind, rocd_device device);

  /// Returns the provider. Throws rocd::Error.
  const char* launch(const CallOptions& options = {}) const { return launch_(options); }
  [[nodiscard]] rocd_plan prepare(const CallOptions& options = {}) const {
    return prepare_(options);
  }
  [[nodiscard]] std::string explain() const { return explain_(); }
  [[nodiscard]] std::string tune() const { return tune_(); }

  /// Waits for the stream, compares, and fills the output with NaN again.
  [[nodiscard]] bool is_right(void* stream = nullptr) const;

 private:
  Tensor upload(const std::vector<unsigned char>& bytes, rocd_dtype dtype, const Dims& shape);
  Tensor output(rocd_dtype dtype, const Dims& shape, std::size_t count);

  template <class Operation>
  void bind(const Operation& operation);

  void make_gemm();
  void make_attention();
  void make_dequantize();

  Context context_;
  rocd_device device_;
  std::vector<Buffer> buffers_;  ///< The output is last.
  std::vector<double> expected_;
  std::function<const char*(const CallOptions&)> launch_;
  std::function<rocd_plan(const CallOptions&)> prepare_;
  std::function<std::string()> explain_, tune_;
};

}  // namespace rocd::test
