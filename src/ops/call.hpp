#pragma once

#include <rocm_dispatch/provider.h>

#include <span>

#include "ops/operand.hpp"
#include "ops/problem.hpp"

namespace rocd::impl {

enum class Purpose {
  kRun,
  kPlan,  ///< Explain or prepare: data pointers may be NULL, and are never followed.
};

/// A caller's argument struct, validated and turned into a problem. Nothing is allocated.
class Call {
 public:
  /// `args` is op's struct. Throws ROCD_INVALID_ARGUMENT, naming the argument and both values.
  Call(rocd_op op, const void* args, Purpose purpose);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  Problem problem;
  rocd_device device{};
  rocd_call_options options{};
  rocd_dropout* dropout = nullptr;  ///< Set only if something is dropped.
  bool has_work = false;            ///< False if there is no output element to write.

  [[nodiscard]] std::span<const Operand> operands() const { return {operands_, count_}; }

 private:
  // The readers, one file for each family of operations.
  void read_attention_forward(const rocd_attention_args& args);
  void read_attention_backward(const rocd_attention_backward_args& args);
  void read_gemm(const rocd_gemm_args& args);
  void read_quantize(const rocd_quantize_4bit_args& args);
  void read_dequantize(const rocd_dequantize_4bit_args& args);
  void read_matmul_4bit(const rocd_matmul_4bit_args& args);

  friend class OperandReader;

  void read_options(const rocd_call_options* given);
  void check_overlap() const;

  static constexpr std::size_t kMaxOperands = 16;
  Purpose purpose_;
  std::size_t count_ = 0;
  Operand operands_[kMaxOperands];
};

/// What the readers of each operation use to add tensors to a call.
class OperandReader {
 public:
  explicit OperandReader(Call& call) : call_(call) {}

  const Operand& input(const char* name, const rocd_tensor* tensor) {
    return add(name, tensor, false);
  }
  const Operand& output(const char* name, const rocd_tensor* tensor) {
    return add(name, tensor, true);
  }
  const Operand& add(const char* name, const rocd_tensor* tensor, bool is_output);

  /// Takes the latest operand out of the overlap check: it is not read, or is an output as well.
  void drop_latest() { --call_.count_; }

 private:
  Call& call_;
};

}  // namespace rocd::impl
