#include "trial.hpp"

#include <algorithm>
#include <cmath>

namespace rocd::test {
namespace {

using reference::Type;

constexpr int64_t kGuardBytes = 1024;
constexpr unsigned char kNanByte = 0xff;

using suite::dtype_of;

int32_t longest(const std::vector<int32_t>& bounds) {
  int32_t length = 0;
  for (std::size_t i = 1; i < bounds.size(); ++i)
    length = std::max(length, bounds[i] - bounds[i - 1]);
  return length;
}

/// Compares whole buffers, so that what the reference left as NaN must not have been written.
testing::AssertionResult compare(const char* name, Type type, const std::vector<unsigned char>& got,
                                 const std::vector<unsigned char>& expected, double tolerance,
                                 bool is_gradient) {
  double floor = 1;
  for (std::size_t at = 0; is_gradient && at < got.size(); at += reference::size_of(type)) {
    floor = std::fmax(floor, std::abs(reference::load(type, &expected[at])));
  }
  for (std::size_t at = 0; at < got.size(); at += reference::size_of(type)) {
    const double a = reference::load(type, &got[at]);
    const double b = reference::load(type, &expected[at]);
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    // A row without keys must be exactly zero, with an LSE of exactly -inf. A gradient may
    // also be zero because its terms cancel.
    if ((b != 0 || is_gradient) && std::isfinite(b) &&
        std::abs(a - b) <= tolerance * std::max(floor, std::abs(b))) {
      continue;
    }
    return testing::AssertionFailure()
           << name << " element " << (int64_t(at) - kGuardBytes) / reference::size_of(type)
           << " is " << a << ", not " << b;
  }
  return testing::AssertionSuccess();
}

}  // namespace

Trial::Trial(const Context& context, const Shape& shape, rocd_device device)
    : context_(context), shape_(shape), device_(device) {
  const bool packed = !shape.cu_q.empty();
  const int64_t batch = packed ? 1 : shape.batch;
  const int64_t rows_q = packed ? shape.cu_q.back() + shape.spare_rows : shape.seq_q;
  const int64_t rows_k = !packed              ? shape.seq_k
                         : shape.cu_k.empty() ? rows_q
                                              : shape.cu_k.back() + shape.spare_rows;
  const int64_t dim_v = shape.dim_v.value_or(shape.dim);
  call = {.q = place(q_, shape.type, {batch, shape.heads_q, rows_q, shape.dim}, 4),
          .k = place(k_, shape.type, {batch, shape.heads_k, rows_k, shape.dim}, 4),
          .v = place(v_, shape.type, {batch, shape.heads_k, rows_k, dim_v}, 4),
          .out = place(out_, shape.type, {batch, shape.heads_q, rows_q, dim_v}, 4),
          .scale = shape.scale,
          .causal = shape.causal,
          .window_left = shape.window_left,
          .window_right = shape.window_right};
  if (shape.lse) call.lse = place(lse_, Type::f32, {batch, shape.heads_q, rows_q, 1}, 3);
  if (shape.masking_bias) {
    const int64_t heads = shape.bias_by_head ? shape.heads_q : 1;
    call.bias = place(bias_, shape.type, {batch, heads, rows_q, rows_k}, 4);
  }
  if (shape.one_key_row) {
    k_.view.stride[2] = 0;
    call.k = call.k.with_strides({k_.view.stride[0], k_.view.stride[1], 0, 1});
  }
  problem_ = {.batch = batch,
              .heads_q = shape.heads_q,
              .heads_k = shape.heads_k,
              .seq_q = rows_q,
              .seq_k = rows_k,
              .dim = shape.dim,
              .dim_v = dim_v,
              .scale = shape.scale.value_or(1 / std::sqrt(static_cast<float>(shape.dim))),
              .window_left = shape.window_left,
              .window_right = shape.causal != ROCD_CAUSAL_NONE ? 0 : shape.window_right,
              .bottom_right = shape.causal == ROCD_CAUSAL_BOTTOM_RIGHT,
              .q = q_.view,
              .k = k_.view,
              .v = v_.view,
              .out = out_.view,
              .lse = lse_.view,
              .bias = bias_.view};
  if (shape.backward) place_gradients();
  fill_inputs();
  if (shape.mask_rows > 0) hide_keys();
  if (packed) pack();
  if (shape.dropout != 0) observe_dropout();
  gradients.forward = call;

  if (shape.backward) reference::attention(problem_);
  for (const Array* array :
       {&q_, &k_, &v_, &bias_, &visible_, &cu_q_, &cu_k_, &out_, &lse_, &dout_, &dq_, &dk_, &dv_}) {
    if (array->device) array->device->upload(array->host.data());
  }
  shape.backward ? reference::attention_backward(problem_) : reference::attention(problem_);
}

void Trial::hide_keys() {
  const int64_t rows = shape_.mask_rows;
  call.mask = place(visible_, Type::boolean, {1, 1, rows, shape_.seq_k}, 4);
  problem_.mask = visible_.view;
  for (int64_t key = 0; key < shape_.seq_k; ++key) {
    for (int64_t row = 0; row < rows; ++row) {
      visible_.view.set({0, 0, row, key}, key % 5 != 0 && key != row + 1 ? 1 : 0);
    }
    if (key % 5 != 0) continue;
    for (const Array* array : {&k_, &v_}) array->view.set({0, 0, key, 1}, NAN);
  }
}

void Trial::place_gradients() {
  const auto like = [&](Array& array, reference::View& view, const Tensor& of) {
    const Dims& size = of.shape();
    const Tensor tensor = place(array, shape_.type, {size[0], size[1], size[2], size[3]}, 4,
                                shape_.column_major_gradients);
    view = array.view;
    return tensor;
  };
  gradients = {.dout = like(dout_, problem_.dout, call.out),
               .dq = like(dq_, problem_.dq, call.q),
               .dk = like(dk_, problem_.dk, call.k),
               .dv = like(dv_, problem_.dv, call.v)};
}

void Trial::observe_dropout() {
  const auto lengths = [](const std::vector<int32_t>& bounds) {
    suite::Shape result;
    for (std::size_t i = 1; i < bounds.size(); ++i) result.push_back(bounds[i] - bounds[i - 1]);
    return result;
  };
  const suite::AttentionSpec spec{
      .type = shape_.type,
      .batch = problem_.batch,
      .heads_q = shape_.heads_q,
      .heads_k = shape_.heads_k,
      .seq_q = shape_.seq_q,
      .seq_k = shape_.seq_k,
      .lengths_q = lengths(shape_.cu_q),
      .lengths_k = lengths(shape_.cu_k.empty() ? shape_.cu_q : shape_.cu_k)};
  dropout_ = {sizeof dropout_, shape_.dropout, 0xfedcba9876543210, 5};
  call.dropout = &dropout_;
  mask_ = suite::observe_mask(spec, dropout_, context_, device_, {});
  // The same offset, partly on the device.
  const int64_t on_device = 3;
  dropout_.offset -= on_device;
  offset_memory_.emplace(context_, device_, sizeof on_device).upload(&on_device);
  offset_ = {.data = offset_memory_->data(), .device = device_, .dtype = ROCD_DTYPE_I64};
  dropout_.device_offset = &offset_;
  problem_.dropout = shape_.dropout;
  problem_.kept = mask_.view();
}

std::vector<const Trial::Array*> Trial::outputs() const {
  if (shape_.backward) return {&dq_, &dk_, &dv_};
  if (shape_.lse) return {&out_, &lse_};
  return {&out_};
}

void Trial::prepare(const CallOptions& options) const {
  shape_.backward ? context_.prepare(gradients, options) : context_.prepare(call, options);
}

void Trial::run(const CallOptions& options) const {
  shape_.backward ? context_.run(gradients, options) : context_.run(call, options);
}

Tensor Trial::place(Array& array, Type type, const std::array<int64_t, 4>& shape, int rank,
                    bool column_major) {
  const auto [batch, heads, rows, columns] = shape;
  array.host.assign(batch * heads * rows * columns * reference::size_of(type) + 2 * kGuardBytes,
                    kNanByte);
  array.device.emplace(context_, device_, array.host.size());
  std::array<int64_t, 4> stride = {heads * rows * columns, rows * columns, columns, 1};
  if (shape_.bshd) stride = {stride[0], columns, heads * columns, 1};
  if (column_major) stride = {stride[0], rows * columns, 1, rows};
  for (int axis = 0; axis < 3; ++axis) {
    if (shape[axis] == 1) stride[axis] = 0;
  }
  array.view = {&array.host[kGuardBytes], type, stride};
  const auto leading = [&](const std::array<int64_t, 4>& all) {
    return std::vector(all.begin(), all.begin() + rank);
  };
  return Tensor(static_cast<char*>(array.device->data()) + kGuardBytes, dtype_of(type),
                leading(shape), device_)
      .with_strides(leading(stride));
}

void Trial::fill_inputs() {
  uint32_t state = 1;
  for (Array* array : {&q_, &k_, &v_, &bias_, &dout_}) {
    const int64_t bytes = reference::size_of(shape_.type);
    for (int64_t at = kGuardBytes; at + kGuardBytes < std::ssize(array->host); at += bytes) {
      state = state * 1664525 + 1013904223;
      const double value = array == &q_ && shape_.zero_q ? 0 : state / 0x1p30 - 2;
      reference::store(shape_.type, &array->host[at], value);
    }
  }
  for (int64_t row = 0; shape_.masking_bias && row < problem_.batch * problem_.seq_q; ++row) {
    for (int64_t key = 0; key < problem_.seq_k; ++key) {
      if (key % 5 != 0 && row % problem_.seq_q != 3) continue;
      bias_.view.set({row / problem_.seq_q, 0, row % problem_.seq_q, key}, *shape_.masking_bias);
    }
  }
  for (int64_t head = 0; shape_.padding_row && head < problem_.batch * problem_.heads_q; ++head) {
    for (int64_t i = 0; i < problem_.dim_v; ++i) {
      dout_.view.set({head / problem_.heads_q, head % problem_.heads_q, 3, i}, 0);
    }
  }
}

void Trial::pack() {
  const auto place_bounds = [&](Array& array, const std::vector<int32_t>& bounds) {
    const Tensor tensor = place(array, Type::i32, {std::ssize(bounds), 1, 1, 1}, 1);
    for (int64_t i = 0; i < std::ssize(bounds); ++i) array.view.set({i}, bounds[i]);
    return tensor;
  };
  const bool shared = shape_.cu_k.empty();
  call.cu_seqlens_q = place_bounds(cu_q_, shape_.cu_q);
  call.cu_seqlens_k = shared ? call.cu_seqlens_q : place_bounds(cu_k_, shape_.cu_k);
  call.max_seqlen_q = longest(shape_.cu_q);
  call.max_seqlen_k = longest(shared ? shape_.cu_q : shape_.cu_k);
  problem_.batch = std::ssize(shape_.cu_q) - 1;
  problem_.cu_seqlens_q = cu_q_.view;
  problem_.cu_seqlens_k = shared ? cu_q_.view : cu_k_.view;
}

void Trial::spoil_outputs(void* stream) const {
  for (const Array* array : outputs()) {
    array->device->upload(std::vector(array->host.size(), kNanByte).data(), stream);
  }
}

testing::AssertionResult Trial::is_right(void* stream) const {
  for (const Array* array : outputs()) {
    std::vector<unsigned char> got(array->host.size());
    array->device->download(got.data(), stream);
    const double tolerance = 2 * std::max(reference::epsilon(shape_.type), 1e-6);
    auto result =
        compare(array->name, array->view.type, got, array->host, tolerance, shape_.backward);
    if (!result) return result;
  }
  return testing::AssertionSuccess();
}

bool Trial::is_untouched() const {
  return std::ranges::all_of(outputs(), [](const Array* array) {
    std::vector<unsigned char> got(array->host.size());
    array->device->download(got.data());
    return std::ranges::count(got, kNanByte) == std::ssize(got);
  });
}

double Trial::first_lse() const {
  std::vector<unsigned char> got(lse_.host.size());
  lse_.device->download(got.data());
  return reference::load(Type::f32, &got[kGuardBytes]);
}

}  // namespace rocd::test
