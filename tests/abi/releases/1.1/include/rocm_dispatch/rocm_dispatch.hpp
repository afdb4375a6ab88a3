// A header-only C++17 layer over the C ABI: RAII, exceptions and named arguments.
//
//     rocd::Context context;
//     context.run(rocd::Gemm{.a = a, .b = b.transposed(), .out = out});
//
// rocm_dispatch.h gives the meaning of each argument.
#ifndef ROCM_DISPATCH_ROCM_DISPATCH_HPP
#define ROCM_DISPATCH_ROCM_DISPATCH_HPP

#include <rocm_dispatch/rocm_dispatch.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#define ROCD_PASTE_RELEASE(major, minor) v##major##_##minor
#define ROCD_NAME_RELEASE(major, minor) ROCD_PASTE_RELEASE(major, minor)
#define ROCD_RELEASE ROCD_NAME_RELEASE(ROCD_VERSION_MAJOR, ROCD_VERSION_MINOR)

namespace rocd {

/// The same type in every 1.x, so that code built with one release catches what another's throws.
class Error : public std::runtime_error {
 public:
  Error(rocd_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}

  [[nodiscard]] rocd_status status() const { return status_; }

 private:
  rocd_status status_;
};

// The rest grows with the C structs. A namespace for each release, such as v1_0, keeps the linker
// from merging the inline code of two parts of a program that were built with different ones.
inline namespace ROCD_RELEASE {

inline void check(rocd_status status) {
  if (status != ROCD_OK) throw Error(status, rocd_last_error());
}

inline constexpr rocd_device cpu{ROCD_DEVICE_CPU, 0};
constexpr rocd_device gpu(int32_t ordinal) { return {ROCD_DEVICE_ROCM, ordinal}; }

inline constexpr rocd_dtype f64 = ROCD_DTYPE_F64;
inline constexpr rocd_dtype f32 = ROCD_DTYPE_F32;
inline constexpr rocd_dtype f16 = ROCD_DTYPE_F16;
inline constexpr rocd_dtype bf16 = ROCD_DTYPE_BF16;
inline constexpr rocd_dtype i64 = ROCD_DTYPE_I64;
inline constexpr rocd_dtype i32 = ROCD_DTYPE_I32;
inline constexpr rocd_dtype u8 = ROCD_DTYPE_U8;
inline constexpr rocd_dtype boolean = ROCD_DTYPE_BOOL;
inline constexpr rocd_dtype e4m3fn = ROCD_DTYPE_E4M3FN;
inline constexpr rocd_dtype e8m0 = ROCD_DTYPE_E8M0;

/// Sizes or strides, held without allocating.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<int64_t> values) : Dims(values.begin(), values.size()) {}
  Dims(const std::vector<int64_t>& values) : Dims(values.data(), values.size()) {}

  [[nodiscard]] int32_t size() const { return size_; }
  [[nodiscard]] const int64_t* data() const { return values_.data(); }
  [[nodiscard]] int64_t operator[](int32_t index) const { return data()[index]; }
  int64_t& operator[](int32_t index) { return values_[static_cast<std::size_t>(index)]; }

 private:
  friend class Tensor;

  Dims(const int64_t* values, std::size_t count) : size_(static_cast<int32_t>(count)) {
    if (count > ROCD_MAX_RANK) {
      throw Error(ROCD_INVALID_ARGUMENT, "a tensor has rank " + std::to_string(count) +
                                             "; the limit is " + std::to_string(ROCD_MAX_RANK));
    }
    std::copy_n(values, count, values_.begin());
  }

  std::array<int64_t, ROCD_MAX_RANK> values_{};
  int32_t size_ = 0;
};

/// A view of memory that it does not own. A default-constructed one is an absent argument.
class Tensor {
 public:
  Tensor() = default;

  /// Dense and row-major.
  Tensor(const void* data, rocd_dtype dtype, const Dims& shape, rocd_device device = cpu)
      : data_(const_cast<void*>(data)),
        device_(device),
        dtype_(dtype),
        shape_(shape),
        strides_(shape) {
    uint64_t stride = 1;  // Unsigned: the library reports an overflow, which must get that far.
    for (int32_t d = shape.size() - 1; d >= 0; --d) {
      strides_[d] = static_cast<int64_t>(stride);
      stride *= static_cast<uint64_t>(shape[d]);
    }
  }

  /// From a C description, or a DLTensor cast to one.
  explicit Tensor(const rocd_tensor& tensor)
      : Tensor(tensor.data, tensor.dtype, dims_of(tensor, tensor.shape), tensor.device) {
    byte_offset_ = tensor.byte_offset;
    if (tensor.strides != nullptr) strides_ = dims_of(tensor, tensor.strides);
  }

  [[nodiscard]] Tensor with_strides(const Dims& strides) const {
    if (strides.size() != shape_.size()) {
      throw Error(ROCD_INVALID_ARGUMENT, std::to_string(strides.size()) +
                                             " strides given for rank " +
                                             std::to_string(shape_.size()));
    }
    Tensor result = *this;
    result.strides_ = strides;
    return result;
  }

  /// Swaps two dimensions; negative ones count from the end.
  /// (B, S, H, D) data is `transposed(1, 2)`.
  [[nodiscard]] Tensor transposed(int32_t first = -2, int32_t second = -1) const {
    Tensor result = *this;
    std::swap(result.shape_[dimension(first)], result.shape_[dimension(second)]);
    std::swap(result.strides_[dimension(first)], result.strides_[dimension(second)]);
    return result;
  }

  explicit operator bool() const { return dtype_.bits != 0; }
  [[nodiscard]] const Dims& shape() const { return shape_; }
  [[nodiscard]] const Dims& strides() const { return strides_; }

  /// Points into this object.
  [[nodiscard]] rocd_tensor c() const {
    return {data_, device_, shape_.size(), dtype_, shape_.data(), strides_.data(), byte_offset_};
  }

 private:
  static Dims dims_of(const rocd_tensor& tensor, const int64_t* values) {
    if (tensor.ndim < 0 || (tensor.ndim > 0 && values == nullptr)) {
      throw Error(ROCD_INVALID_ARGUMENT, "a tensor has rank " + std::to_string(tensor.ndim) +
                                             (values == nullptr ? " and no shape" : ""));
    }
    return {values, static_cast<std::size_t>(tensor.ndim)};
  }

  [[nodiscard]] int32_t dimension(int32_t index) const {
    if (index < -shape_.size() || index >= shape_.size()) {
      throw Error(ROCD_INVALID_ARGUMENT, "no dimension " + std::to_string(index) + " in rank " +
                                             std::to_string(shape_.size()));
    }
    return index < 0 ? index + shape_.size() : index;
  }

  void* data_ = nullptr;
  rocd_device device_{};
  rocd_dtype dtype_{};
  Dims shape_;
  Dims strides_;
  uint64_t byte_offset_ = 0;
};

// ---- Operations. Every member has a default, so that any can be left out without a warning. ----

struct Attention {
  Tensor q{}, k{}, v{}, out{}, lse{}, bias{};
  std::optional<float> scale{};
  rocd_causal causal = ROCD_CAUSAL_NONE;
  std::optional<int64_t> window_left{}, window_right{};
  Tensor cu_seqlens_q{}, cu_seqlens_k{};
  int64_t max_seqlen_q = 0, max_seqlen_k = 0;
  Tensor seqlens_k{}, block_table{}, sinks{};
  float softcap = 0;
  rocd_dropout* dropout = nullptr;
  Tensor mask{}, alibi_slopes{};
  rocd_causal align = ROCD_CAUSAL_NONE;
  std::optional<float> k_scale{}, v_scale{};
};

struct AttentionBackward {
  Attention forward{};
  Tensor dout{}, dq{}, dk{}, dv{}, dsinks{};
};

struct Gemm {
  Tensor a{}, b{}, c{}, out{};
  double alpha = 1, beta = 0;
};

struct Quantized {
  rocd_format_4bit format = ROCD_FORMAT_NF4;
  int64_t blocksize = 64;
  Tensor packed{}, absmax{}, nested_absmax{}, nested_map{};
  int64_t nested_blocksize = 0;
  float nested_offset = 0;
};

struct Quantize4bit {
  Tensor x{};
  Quantized out{};
};

struct Dequantize4bit {
  Quantized weights{};
  Tensor out{};
};

struct Matmul4bit {
  Tensor x{};
  Quantized weights{};
  Tensor bias{}, out{};
};

struct Weights {
  rocd_weight_format format = ROCD_WEIGHTS_DENSE;
  int64_t expert_count = 0, n = 0, k = 0, group_size = 0, group_rows = 0;
  Tensor codes{}, scales{}, zeros{}, group_index{}, imported{};
  int64_t layout = 0;
};

struct ImportWeights {
  Weights weights{};
  Tensor out{};
};

struct Dequantize {
  Weights weights{};
  Tensor out{};
  int64_t first_row = 0;
};

struct MatmulQuantized {
  Tensor x{};
  Weights weights{};
  Tensor bias{}, experts{}, out{};
};

struct Quantize {
  Tensor x{};
  Weights out{};
};

struct CallOptions {
  void* stream = nullptr;
  const char* provider = nullptr;
  bool deterministic = false;
  void* workspace = nullptr;
  uint64_t workspace_bytes = 0;
  bool no_scratch = false;
};

/// A type of this release, so that a std::vector of it is too.
struct DeviceInfo : rocd_device_info {};

namespace detail {

/// Holds the C structs of one call, which point at each other and at the caller's tensors.
class CCall {
 public:
  explicit CCall(const CallOptions& options)
      : options_{sizeof(options_),
                 (options.deterministic ? uint32_t{ROCD_CALL_DETERMINISTIC} : 0) |
                     (options.no_scratch ? uint32_t{ROCD_CALL_NO_SCRATCH} : 0),
                 options.provider, options.workspace, options.workspace_bytes} {}
  CCall(const CCall&) = delete;
  CCall& operator=(const CCall&) = delete;

  rocd_attention_args args(const Attention& a) {
    uint32_t present = 0;
    if (a.scale) present |= ROCD_ATTENTION_HAS_SCALE;
    if (a.window_left) present |= ROCD_ATTENTION_HAS_WINDOW_LEFT;
    if (a.window_right) present |= ROCD_ATTENTION_HAS_WINDOW_RIGHT;
    if (a.k_scale) present |= ROCD_ATTENTION_HAS_K_SCALE;
    if (a.v_scale) present |= ROCD_ATTENTION_HAS_V_SCALE;
    // clang-format off
    return {sizeof(rocd_attention_args), present, &options_,
            c(a.q), c(a.k), c(a.v), c(a.out), c(a.lse), c(a.bias),
            a.scale.value_or(0), a.causal, a.window_left.value_or(0), a.window_right.value_or(0),
            c(a.cu_seqlens_q), c(a.cu_seqlens_k), a.max_seqlen_q, a.max_seqlen_k,
            c(a.seqlens_k), c(a.block_table), c(a.sinks), a.softcap, 0, a.dropout,
            c(a.mask), c(a.alibi_slopes), a.align, a.k_scale.value_or(0), a.v_scale.value_or(0), 0};
    // clang-format on
  }

  rocd_attention_backward_args args(const AttentionBackward& a) {
    forward_ = args(a.forward);
    constexpr uint32_t size = sizeof(rocd_attention_backward_args);
    return {size, 0, &options_, &forward_, c(a.dout), c(a.dq), c(a.dk), c(a.dv), c(a.dsinks)};
  }

  rocd_gemm_args args(const Gemm& a) {
    constexpr uint32_t size = sizeof(rocd_gemm_args);
    return {size,  ROCD_GEMM_HAS_ALPHA, &options_, c(a.a), c(a.b), c(a.c), c(a.out), a.alpha,
            a.beta};
  }

  rocd_quantize_4bit_args args(const Quantize4bit& a) {
    return {sizeof(rocd_quantize_4bit_args), 0, &options_, c(a.x), c(a.out)};
  }

  rocd_dequantize_4bit_args args(const Dequantize4bit& a) {
    return {sizeof(rocd_dequantize_4bit_args), 0, &options_, c(a.weights), c(a.out)};
  }

  rocd_matmul_4bit_args args(const Matmul4bit& a) {
    return {sizeof(rocd_matmul_4bit_args), 0, &options_, c(a.x), c(a.weights), c(a.bias), c(a.out)};
  }

  rocd_import_weights_args args(const ImportWeights& a) {
    return {sizeof(rocd_import_weights_args), 0, &options_, c(a.weights), c(a.out)};
  }

  rocd_dequantize_args args(const Dequantize& a) {
    return {sizeof(rocd_dequantize_args), 0, &options_, c(a.weights), c(a.out), a.first_row};
  }

  rocd_matmul_quantized_args args(const MatmulQuantized& a) {
    constexpr uint32_t size = sizeof(rocd_matmul_quantized_args);
    return {size, 0, &options_, c(a.x), c(a.weights), c(a.bias), c(a.experts), c(a.out)};
  }

  rocd_quantize_args args(const Quantize& a) {
    return {sizeof(rocd_quantize_args), 0, &options_, c(a.x), c(a.out)};
  }

  const rocd_weights* c(const Weights& w) {
    // clang-format off
    weights_ = {sizeof(rocd_weights), w.format, w.expert_count, w.n, w.k, w.group_size, w.group_rows,
                c(w.codes), c(w.scales), c(w.zeros), c(w.group_index), c(w.imported), w.layout};
    // clang-format on
    return &weights_;
  }

 private:
  const rocd_tensor* c(const Tensor& tensor) {
    return tensor ? &(tensors_[used_++] = tensor.c()) : nullptr;
  }

  const rocd_quantized* c(const Quantized& q) {
    // clang-format off
    quantized_ = {sizeof(rocd_quantized), q.format, q.blocksize, c(q.packed), c(q.absmax),
                  c(q.nested_absmax), c(q.nested_map), q.nested_blocksize, q.nested_offset, 0};
    // clang-format on
    return &quantized_;
  }

  rocd_call_options options_;
  rocd_attention_args forward_;
  rocd_quantized quantized_;
  rocd_weights weights_;
  rocd_tensor tensors_[20];
  int used_ = 0;
};

template <class Args>
struct Entry {
  rocd_op op;
  rocd_status (*run)(rocd_context*, const Args*, void*);
};

// clang-format off
inline auto entry(const Attention&) { return Entry<rocd_attention_args>{ROCD_OP_ATTENTION_FORWARD, rocd_attention_forward}; }
inline auto entry(const AttentionBackward&) { return Entry<rocd_attention_backward_args>{ROCD_OP_ATTENTION_BACKWARD, rocd_attention_backward}; }
inline auto entry(const Gemm&) { return Entry<rocd_gemm_args>{ROCD_OP_GEMM, rocd_gemm}; }
inline auto entry(const Quantize4bit&) { return Entry<rocd_quantize_4bit_args>{ROCD_OP_QUANTIZE_4BIT, rocd_quantize_4bit}; }
inline auto entry(const Dequantize4bit&) { return Entry<rocd_dequantize_4bit_args>{ROCD_OP_DEQUANTIZE_4BIT, rocd_dequantize_4bit}; }
inline auto entry(const Matmul4bit&) { return Entry<rocd_matmul_4bit_args>{ROCD_OP_MATMUL_4BIT, rocd_matmul_4bit}; }
inline auto entry(const ImportWeights&) { return Entry<rocd_import_weights_args>{ROCD_OP_IMPORT_WEIGHTS, rocd_import_weights}; }
inline auto entry(const Dequantize&) { return Entry<rocd_dequantize_args>{ROCD_OP_DEQUANTIZE, rocd_dequantize}; }
inline auto entry(const MatmulQuantized&) { return Entry<rocd_matmul_quantized_args>{ROCD_OP_MATMUL_QUANTIZED, rocd_matmul_quantized}; }
inline auto entry(const Quantize&) { return Entry<rocd_quantize_args>{ROCD_OP_QUANTIZE, rocd_quantize}; }
// clang-format on

inline std::string take_text(char* text) {
  const std::unique_ptr<char, void (*)(char*)> owner(text, rocd_string_free);
  return text;
}

template <rocd_status (*Release)(rocd_context*, rocd_device, void*)>
struct Releaser {
  std::shared_ptr<rocd_context> context;
  rocd_device device;
  void operator()(void* handle) const { Release(context.get(), device, handle); }
};

}  // namespace detail

/// Copies share one C context, which lives until they and their buffers and streams are gone.
class Context {
 public:
  /// The process default.
  Context() = default;

  /// A context of its own. `options.struct_size` need not be set.
  explicit Context(rocd_context_options options) {
    options.struct_size = sizeof(options);
    rocd_context* created = nullptr;
    check(rocd_context_create(&options, &created));
    context_.reset(created, rocd_context_destroy);
  }

  [[nodiscard]] rocd_context* get() const { return context_.get(); }

  /// Runs an Attention, Gemm, Matmul4bit and so on. Returns the provider that served it.
  template <class Operation>
  const char* run(const Operation& operation, const CallOptions& options = {}) const {
    detail::CCall call(options);
    const auto args = call.args(operation);
    check(detail::entry(operation).run(get(), &args, options.stream));
    return rocd_last_provider();
  }

  template <class Operation>
  rocd_plan prepare(const Operation& operation, const CallOptions& options = {}) const {
    detail::CCall call(options);
    const auto args = call.args(operation);
    rocd_plan plan{sizeof(plan), 0, nullptr, 0};
    check(rocd_prepare(get(), detail::entry(operation).op, &args, options.stream, &plan));
    return plan;
  }

  template <class Operation>
  [[nodiscard]] std::string explain(const Operation& operation,
                                    const CallOptions& options = {}) const {
    detail::CCall call(options);
    const auto args = call.args(operation);
    char* json = nullptr;
    check(rocd_explain(get(), detail::entry(operation).op, &args, &json));
    return detail::take_text(json);
  }

  template <class Operation>
  void save_case(const char* path, const Operation& operation,
                 const CallOptions& options = {}) const {
    detail::CCall call(options);
    const auto args = call.args(operation);
    check(rocd_save_case(get(), detail::entry(operation).op, &args, options.stream, path));
  }

  /// `tuning.struct_size` need not be set.
  template <class Operation>
  std::string tune(const Operation& operation, const CallOptions& options = {},
                   rocd_tune_options tuning = {}) const {
    detail::CCall call(options);
    const auto args = call.args(operation);
    tuning.struct_size = sizeof(tuning);
    char* json = nullptr;
    check(rocd_tune(get(), detail::entry(operation).op, &args, options.stream, &tuning, &json));
    return detail::take_text(json);
  }

  [[nodiscard]] std::string describe(uint32_t flags = 0) const {
    char* json = nullptr;
    check(rocd_describe(get(), flags, &json));
    return detail::take_text(json);
  }

  /// Runs known-answer tests, on one device and provider or on all, and returns JSON.
  [[nodiscard]] std::string check_providers(const rocd_device* device = nullptr,
                                            const char* provider = nullptr) const {
    char* json = nullptr;
    check(rocd_check(get(), device, provider, &json));
    return detail::take_text(json);
  }

  [[nodiscard]] std::vector<DeviceInfo> devices() const {
    int32_t count = 0;
    check(rocd_device_count(get(), &count));
    std::vector<DeviceInfo> all;
    for (int32_t i = 0; i < count; ++i) {
      DeviceInfo& info = all.emplace_back();
      info.struct_size = sizeof(rocd_device_info);
      check(rocd_get_device_info(get(), i, &info));
    }
    return all;
  }

  [[nodiscard]] rocd_device recommended_device() const {
    for (const DeviceInfo& info : devices()) {
      if ((info.flags & ROCD_DEVICE_RECOMMENDED) != 0) return info.device;
    }
    return cpu;
  }

  void synchronize(rocd_device device, void* stream = nullptr) const {
    check(rocd_synchronize(get(), device, stream));
  }

  void release_scratch() const { check(rocd_release_scratch(get())); }

 private:
  friend class Buffer;
  friend class Stream;

  std::shared_ptr<rocd_context> context_;
};

class Stream {
 public:
  Stream(const Context& context, rocd_device device)
      : stream_(nullptr, {context.context_, device}) {
    void* created = nullptr;
    check(rocd_stream_create(context.get(), device, &created));
    stream_.reset(created);
  }

  [[nodiscard]] void* get() const { return stream_.get(); }

  void synchronize() const {
    const auto& owner = stream_.get_deleter();
    check(rocd_synchronize(owner.context.get(), owner.device, get()));
  }

 private:
  std::unique_ptr<void, detail::Releaser<rocd_stream_destroy>> stream_;
};

/// Uninitialised memory on a device.
class Buffer {
 public:
  Buffer(const Context& context, rocd_device device, uint64_t bytes)
      : memory_(nullptr, {context.context_, device}), bytes_(bytes) {
    void* allocated = nullptr;
    check(rocd_malloc(context.get(), device, bytes, &allocated));
    memory_.reset(allocated);
  }

  [[nodiscard]] void* data() const { return memory_.get(); }
  [[nodiscard]] uint64_t bytes() const { return bytes_; }
  [[nodiscard]] rocd_device device() const { return memory_.get_deleter().device; }

  [[nodiscard]] Tensor view(rocd_dtype dtype, const Dims& shape) const {
    return {data(), dtype, shape, device()};
  }

  /// Both copy the whole buffer, after the work already on `stream`, and wait for the copy.
  void upload(const void* host, void* stream = nullptr) const {
    copy(data(), device(), host, cpu, stream);
  }
  void download(void* host, void* stream = nullptr) const {
    copy(host, cpu, data(), device(), stream);
  }

 private:
  void copy(void* to, rocd_device to_device, const void* from, rocd_device from_device,
            void* stream) const {
    rocd_context* context = memory_.get_deleter().context.get();
    check(rocd_copy(context, to, to_device, from, from_device, bytes_, stream));
    check(rocd_synchronize(context, device(), stream));
  }

  std::unique_ptr<void, detail::Releaser<rocd_free>> memory_;
  uint64_t bytes_;
};

struct ImportedSize {
  uint64_t bytes = 0;
  int64_t layout = 0;
};

inline ImportedSize imported_size(const Weights& checkpoint) {
  detail::CCall call({});
  ImportedSize size;
  check(rocd_imported_size(call.c(checkpoint), &size.bytes, &size.layout));
  return size;
}

/// A checkpoint's weights, imported into memory of their own on the same device. Once the stream
/// has got that far, the checkpoint's tensors may be freed.
class ImportedWeights {
 public:
  ImportedWeights(const Context& context, const Weights& checkpoint,
                  const CallOptions& options = {})
      : memory_(context, checkpoint.codes.c().device, imported_size(checkpoint).bytes),
        weights_(checkpoint) {
    weights_.layout = imported_size(checkpoint).layout;
    weights_.imported = memory_.view(u8, {static_cast<int64_t>(bytes())});
    weights_.codes = weights_.scales = weights_.zeros = weights_.group_index = {};
    context.run(ImportWeights{checkpoint, weights_.imported}, options);
  }

  [[nodiscard]] const Weights& weights() const { return weights_; }
  [[nodiscard]] uint64_t bytes() const { return memory_.bytes(); }

 private:
  Buffer memory_;
  Weights weights_;
};

}  // namespace ROCD_RELEASE
}  // namespace rocd

#undef ROCD_RELEASE
#undef ROCD_NAME_RELEASE
#undef ROCD_PASTE_RELEASE

#endif
