// One call into the library: its arrays, results, stream and options.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "dlpack.hpp"
#include "keywords.hpp"

namespace rocd::python {

using Shape = std::vector<int64_t>;

// These take a tensor of any rank, so that it is the library that says what is wrong with it.
inline std::span<const int64_t> sizes_of(const rocd_tensor& tensor) {
  return {tensor.shape, static_cast<size_t>(tensor.ndim)};
}
inline Shape shape_of(const rocd_tensor& tensor) {
  return {tensor.shape, tensor.shape + tensor.ndim};
}
inline int64_t last_size(const rocd_tensor& tensor) {
  return tensor.ndim > 0 ? tensor.shape[tensor.ndim - 1] : 0;
}
inline Shape with_last_size(const rocd_tensor& tensor, int64_t size) {
  Shape shape = shape_of(tensor);
  if (!shape.empty()) shape.back() = size;
  return shape;
}
int64_t stride_of(const rocd_tensor& tensor, int dimension);
nb::tuple to_tuple(std::span<const int64_t> sizes);
Shape to_shape(nb::handle sizes);

struct Producer;

// What is particular to NumPy or PyTorch is in Python, in rocm_dispatch._producer.
class Call {
 public:
  // Results will be of the kind of `first`, and on its device. `options` is a dict or None.
  // `vetted` says that the caller has made the checks of the producers' `admit`.
  Call(const char* name, nb::handle first, nb::handle options, bool vetted = false);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  Keywords keywords;

  const rocd_tensor* first() const { return first_tensor_; }
  // Copied first, unless its leading dimensions can be viewed as one.
  const rocd_tensor* first_as_rows();
  nb::object type(const char* name) const;

  using Access = const rocd_tensor* (Call::*)(const char*, nb::handle);
  const rocd_tensor* input(const char* name, nb::handle array);
  const rocd_tensor* optional(const char* name, nb::handle array) {
    return array.is_none() ? nullptr : input(name, array);
  }
  const rocd_tensor* output(const char* name, nb::handle array);
  // Makes `array` if it is None: of the first argument's type, and unfilled, unless those are
  // given.
  const rocd_tensor* result(const char* name, nb::object& array, std::span<const int64_t> shape,
                            nb::handle dtype = nb::none(), nb::handle fill = nb::none());
  // The library knows only how many bytes 4-bit weights have, which other shapes may share.
  const rocd_tensor* exact_result(nb::object& out, const Shape& shape, nb::handle dtype);
  // For dequantizing, where the default is f32.
  const rocd_tensor* decoded_result(nb::object& out, const Shape& shape, nb::handle dtype) {
    return exact_result(out, shape, dtype.is_none() && out.is_none() ? type("float32") : dtype);
  }

  template <auto kFunction, class Args>
  void run(rocd_op op, const char* operation, Args& args) {
    operation_ = operation;
    args.struct_size = sizeof(Args);
    args.options = &options_;
    op_ = op;
    args_ = &args;
    function_ = [](const Library& functions, rocd_context* context, const void* all, void* stream) {
      return (functions.*kFunction)(context, static_cast<const Args*>(all), stream);
    };
    run();
  }

  // The rest is for Python, which sees a call while it is intercepted or its producer launches it.
  static void bind(nb::module_& module);

 private:
  struct Release {
    void operator()(dlpack::VersionedTensor* tensor) const;
  };
  struct Operand {
    nb::object array, capsule;
    std::unique_ptr<dlpack::VersionedTensor, Release> exchanged;
    const rocd_tensor* tensor = nullptr;
    const Producer* producer = nullptr;
    bool is_callers_output = false;
  };

  Operand& add(nb::handle array, const Producer& producer);
  Operand& admit(const char* name, nb::handle array, bool written);
  bool exchange(Operand& operand) const;
  void borrow(const char* name, Operand& operand, bool written) const;
  void replace_with_copy(const char* name, Operand& operand) const;
  nb::int_ stream() const { return nb::int_(reinterpret_cast<uintptr_t>(stream_)); }
  void use_workspace(nb::handle workspace);
  void run();
  void launch();
  void launch_as_is();
  void note_writes() const;
  nb::tuple prepare();
  nb::bytes explain();
  nb::bytes tune(double seconds, bool dry_run);
  void save(const nb::bytes& path, nb::handle in_errors);

  const char* first_name_;
  nb::object first_;
  const Producer* producer_;
  bool vetted_;
  const rocd_tensor* first_tensor_ = nullptr;
  rocd_context* context_ = nullptr;
  void* stream_ = nullptr;
  rocd_call_options options_{.struct_size = sizeof(rocd_call_options)};
  std::array<Operand, 24> operands_;
  size_t operand_count_ = 0;

  rocd_op op_ = 0;
  const char* operation_ = nullptr;
  const void* args_ = nullptr;
  rocd_status (*function_)(const Library&, rocd_context*, const void*, void*) = nullptr;
};

// nanobind refuses None for an argument unless it is told otherwise.
template <class Result, class... Arguments>
void define(nb::module_& module, const char* name, Result (*function)(Arguments...)) {
  module.def(name, function, (void(std::type_identity<Arguments>()), nb::arg().none())...);
}

void bind_attention(nb::module_& module);
void bind_gemm(nb::module_& module);
void bind_four_bit(nb::module_& module);
void bind_weights(nb::module_& module);

}  // namespace rocd::python
