#pragma once

#include <rocm_dispatch/provider.h>

#include <span>

#include "ops/operand.hpp"
#include "ops/problem.hpp"
#include "ops/sized_struct.hpp"

namespace rocd::impl {

enum class Purpose {
  kRun,
  kSave,  ///< Only the inputs are followed.
  kPlan,  ///< Explain or prepare: data pointers may be NULL, and are never followed.
  kSize,  ///< The same, for an import whose output is yet to be allocated.
};

/// A caller's argument struct, validated and turned into a problem. Nothing is allocated.
class Call {
 public:
  /// `given` is op's struct. Throws ROCD_INVALID_ARGUMENT, naming the argument and both values.
  Call(rocd_op op, const void* given, Purpose intent);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  Problem problem;
  const void* const args;
  const Purpose purpose;
  rocd_device device{};
  rocd_call_options options{};
  /// In the caller's rocd_dropout. Set only if something is dropped.
  uint64_t* dropout_mask_id = nullptr;
  const Operand* in_place = nullptr;  ///< An input that is the very view that an output is.
  bool has_work = false;              ///< False if there is no output element to write.

  /// An input whose contents the host checks even on a GPU, given a copy of the bytes that it
  /// spans.
  const Operand* checked_on_host = nullptr;
  void (*check_contents)(const Problem& problem, void* contents);

  /// Whether the contents of the operands that have been added can be read.
  [[nodiscard]] bool runs_on_cpu() const {
    return purpose == Purpose::kRun && device.type == ROCD_DEVICE_CPU;
  }

  [[nodiscard]] std::span<const Operand> operands() const {
    return {operands_, operands_ + count_};
  }

  /// Without the workspace.
  [[nodiscard]] std::span<const Operand> tensors() const {
    return operands().first(count_ - (options.workspace != nullptr ? 1 : 0));
  }

 private:
  // Each operation's validation, which its folder defines.
#define ROCD_DECLARE(op, name, Args) void read_##name(const Args& given);
  ROCD_OPERATIONS(ROCD_DECLARE)
#undef ROCD_DECLARE

  friend class OperandReader;

  [[noreturn, gnu::cold]] static void refuse_op(rocd_op op);
  void read_options(const rocd_call_options* given) {
    if (given != nullptr) read_given_options(*given);
  }
  void read_given_options(const rocd_call_options& given);
  void check_overlap() const;

  static constexpr std::size_t kMaxOperands = 20;
  int count_ = 0;
  bool may_overlap_ = false;  ///< False if the addresses and strides alone rule it out.
  Operand operands_[kMaxOperands];
};

// Inline, so that an entry point, which knows its operation, goes straight to the reader.
[[gnu::always_inline]] inline Call::Call(rocd_op op, const void* given, Purpose intent)
    : args(given), purpose(intent) {
  problem.struct_size = sizeof(Problem);
  problem.op = op;
  problem.features = 0;
  switch (op) {
#define ROCD_READ(op, name, Args)                                     \
  case op: {                                                          \
    const InputStruct whole(static_cast<const Args*>(given), "args"); \
    read_##name(*whole);                                              \
    read_options((*whole).options);                                   \
    break;                                                            \
  }
    ROCD_OPERATIONS(ROCD_READ)
#undef ROCD_READ
    default:
      refuse_op(op);
  }
  if (may_overlap_) check_overlap();
}

}  // namespace rocd::impl
