// One attention call on a GPU, with seeded inputs, guarded outputs and a float64 answer.
#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <rocm_dispatch/rocm_dispatch.hpp>
#include <vector>

#include "framework/reference/reference.hpp"
#include "kernels/operations/dropout_mask.hpp"

namespace rocd::test {

struct Shape {
  reference::Type type = reference::Type::f16;
  int64_t batch = 2, heads_q = 2, heads_k = 2;
  int64_t seq_q = 40, seq_k = 40;
  int64_t dim = 64;
  std::optional<int64_t> dim_v;
  std::optional<float> scale;
  rocd_causal causal = ROCD_CAUSAL_NONE;
  std::optional<int64_t> window_left, window_right;
  /// A bias of shape (B, 1, Sq, Sk) that holds this in every fifth column and in all of row 3.
  std::optional<double> masking_bias;
  /// Packed, in place of batch and seq_q. With no `cu_k`, the keys share this very tensor.
  std::vector<int32_t> cu_q, cu_k;
  bool bshd = false;  ///< For lse too.
  bool lse = true;
  bool zero_q = false;
  bool one_key_row = false;   ///< Broadcasts it with a zero stride.
  bool bias_by_head = false;  ///< (B, Hq, Sq, Sk).
  int64_t spare_rows = 0;     ///< Packed rows that belong to no sequence.
  float dropout = 0;
  bool backward = false;  ///< From the reference's `out` and `lse`, as after any other provider.
  bool column_major_gradients = false;
  bool padding_row = false;  ///< Row 3 has a `dout` of zero.
  /// A boolean mask of this many rows, 1 or Sq. It hides every fifth key, which holds NaN, and in
  /// each row one more.
  int64_t mask_rows = 0;
};

class Trial {
 public:
  Trial(const Context& context, const Shape& shape, rocd_device device = gpu(0));

  void prepare(const CallOptions& options = {}) const;
  void run(const CallOptions& options = {}) const;

  /// Makes every output NaN.
  void spoil_outputs(void* stream = nullptr) const;

  /// Whether the outputs are within their bounds, and the memory around them is as it was.
  [[nodiscard]] testing::AssertionResult is_right(void* stream = nullptr) const;

  [[nodiscard]] bool is_untouched() const;

  [[nodiscard]] double first_lse() const;

  Attention call;
  AttentionBackward gradients;

 private:
  struct Array {
    const char* name = "";
    std::vector<unsigned char> host;
    std::optional<Buffer> device;
    reference::View view;  ///< Of `host`.
  };

  Tensor place(Array& array, reference::Type type, const std::array<int64_t, 4>& shape, int rank,
               bool column_major = false);
  void place_gradients();
  void observe_dropout();
  [[nodiscard]] std::vector<const Array*> outputs() const;
  void fill_inputs();
  void hide_keys();
  void pack();

  Context context_;
  Shape shape_;
  rocd_device device_;
  Array q_, k_, v_, bias_, visible_, cu_q_, cu_k_, out_{"out"}, lse_{"lse"};
  Array dout_, dq_{"dq"}, dk_{"dk"}, dv_{"dv"};
  rocd_dropout dropout_{};
  std::optional<Buffer> offset_memory_;
  rocd_tensor offset_{};
  suite::DropoutMask mask_;
  reference::Attention problem_;
};

}  // namespace rocd::test
