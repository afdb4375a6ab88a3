// The device memory that a call needs besides its operands.
#pragma once

#include <array>
#include <cstdint>

#include "providers/aotriton/call.hpp"
#include "providers/aotriton/fixups.hpp"

namespace rocd::impl::aotriton {

/// Each pointer is null where it is not needed.
struct Buffers {
  int32_t* counter = nullptr;
  Philox* philox = nullptr;
  int32_t* bounds_q = nullptr;
  int32_t* bounds_k = nullptr;
  int32_t* starts_q = nullptr;
  float* lse = nullptr;  ///< The caller's own, if AOTriton can use it as it is.
  float* delta = nullptr;
  LargeRows large{};
  std::array<StridedTensor, 4>
      gradients{};  ///< AttentionCall::gradients, each the caller's own unless staged.
};

/// Divides `workspace`, which may be null, among the buffers that the call needs.
class WorkspaceLayout {
 public:
  WorkspaceLayout(const AttentionCall& call, void* workspace);

  Buffers buffers;
  uint64_t bytes = 0;

 private:
  template <class T>
  T* take(int64_t count);

  void take_for_backward(const AttentionCall& call);

  std::byte* start_;
};

}  // namespace rocd::impl::aotriton
