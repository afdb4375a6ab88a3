// A call's options and operands.
#include "call.hpp"

#include <algorithm>

#include "producer.hpp"
#include "rows.hpp"

namespace rocd::python {
namespace {

nb::object interned(const char* name) {
  static auto& known = *new std::unordered_map<const char*, nb::object>;  // Of literals.
  nb::object& text = known[name];
  if (!text.is_valid()) text = nb::str(name);
  return text;
}

std::byte* start_of(const rocd_tensor& tensor) {
  return static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
}

// Weights that are mapped from a safetensors file may start at any byte.
bool needs_copy(const rocd_tensor& tensor) {
  const uintptr_t element = std::max(tensor.dtype.bits / 8, 1);
  return reinterpret_cast<uintptr_t>(start_of(tensor)) % element != 0 ||
         (tensor.strides != nullptr && std::any_of(tensor.strides, tensor.strides + tensor.ndim,
                                                   [](int64_t stride) { return stride < 0; }));
}

const rocd_tensor* usable(const char* name, const dlpack::VersionedTensor& shared, bool written) {
  if (shared.major != dlpack::kMajorVersion) {
    invalid(std::string(name) + " has DLPack version " + std::to_string(shared.major) + ", not 1");
  }
  if (written && (shared.flags & (dlpack::kReadOnly | dlpack::kIsCopy)) != 0) {
    invalid(std::string(name) + " is an output, but the array is " +
            ((shared.flags & dlpack::kReadOnly) != 0 ? "read-only" : "exported only as a copy"));
  }
  return &shared.tensor;
}

// The capsule is left unconsumed, so it releases the array when it is collected.
const rocd_tensor* open_capsule(const char* name, nb::handle capsule, bool written) {
  const bool versioned = PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") != 0;
  void* pointer =
      PyCapsule_GetPointer(capsule.ptr(), versioned ? "dltensor_versioned" : "dltensor");
  if (pointer == nullptr) nb::raise_python_error();
  return versioned ? usable(name, *static_cast<dlpack::VersionedTensor*>(pointer), written)
                   : static_cast<rocd_tensor*>(pointer);
}

}  // namespace

int64_t stride_of(const rocd_tensor& tensor, int dimension) {
  if (tensor.strides != nullptr) return tensor.strides[dimension];
  int64_t stride = 1;
  for (int inner = dimension + 1; inner < tensor.ndim; ++inner) stride *= tensor.shape[inner];
  return stride;
}

nb::tuple to_tuple(std::span<const int64_t> sizes) {
  nb::tuple_builder builder(sizes.size());
  for (const int64_t size : sizes) builder.put(size);
  return builder.commit();
}

Shape to_shape(nb::handle sizes) {
  Shape shape;
  for (const nb::handle size : nb::tuple(sizes)) shape.push_back(to_size(size));
  return shape;
}

void Call::Release::operator()(dlpack::VersionedTensor* tensor) const {
  if (tensor->deleter != nullptr) tensor->deleter(tensor);
}

Call::Call(const char* name, nb::handle first, nb::handle options, bool vetted)
    : keywords(options),
      first_name_(name),
      first_(nb::borrow(first)),
      producer_(&producer_of(name, first)),
      vetted_(vetted) {
  const nb::handle stream = keywords.take("stream");
  if (producer_->begin.is_none()) {
    stream_ = to_address(stream);
  } else {
    const auto setting =
        nb::borrow<nb::tuple>(invoke(producer_->begin, interned(name), first, stream));
    context_ = static_cast<rocd_context*>(to_address(setting[0]));
    stream_ = to_address(setting[1]);
    if (is_true(setting[2])) options_.flags |= ROCD_CALL_DETERMINISTIC;
  }
  if (is_true(keywords.take("deterministic"))) options_.flags |= ROCD_CALL_DETERMINISTIC;
  if (is_true(keywords.take("no_scratch"))) options_.flags |= ROCD_CALL_NO_SCRATCH;
  if (const nb::handle provider = keywords.take("provider"); !provider.is_none()) {
    if (!nb::isinstance<nb::str>(provider)) throw nb::type_error("provider must be a string");
    options_.provider = PyUnicode_AsUTF8AndSize(provider.ptr(), nullptr);
    if (options_.provider == nullptr) nb::raise_python_error();
  }
  first_tensor_ = input(name, first);
  if (const nb::handle workspace = keywords.take("workspace"); !workspace.is_none()) {
    use_workspace(workspace);
  }
}

nb::object Call::type(const char* name) const {
  return invoke(producer_->types, first_).attr(name);
}

Call::Operand& Call::add(nb::handle array, const Producer& producer) {
  Operand& operand = operands_.at(operand_count_++);
  operand.array = nb::borrow(array);
  operand.producer = &producer;
  return operand;
}

Call::Operand& Call::admit(const char* name, nb::handle array, bool written) {
  const Producer& producer = producer_of(name, array);
  if (!producer.self.is(producer_->self) && !producer.join.is_none() &&
      is_true(invoke(producer.join, interned(name), array, stream()))) {
    options_.flags |= ROCD_CALL_DETERMINISTIC;
  }
  Operand& operand = add(array, producer);
  if (!vetted_ && !producer.admit.is_none()) {
    operand.array = invoke(producer.admit, interned(name), array, nb::bool_(written));
  }
  borrow(name, operand, written);
  return operand;
}

// The quick way, if the producer has it and its work is already ordered before the call's.
bool Call::exchange(Operand& operand) const {
  const dlpack::ExchangeApi* api = operand.producer->exchange_api;
  if (api == nullptr) return false;
  dlpack::VersionedTensor* shared = nullptr;
  if (api->export_tensor(operand.array.ptr(), &shared) == 0) {
    operand.exchanged.reset(shared);
    const rocd_device device = shared->tensor.device;
    void* stream = nullptr;
    if (device.type == ROCD_DEVICE_CPU || !operand.producer->begin.is_none()) return true;
    if (device.type == ROCD_DEVICE_ROCM &&
        api->current_stream(device.type, device.id, &stream) == 0 && stream == stream_) {
      return true;
    }
  }
  PyErr_Clear();  // The other way fails too, and says why.
  return false;
}

void Call::borrow(const char* name, Operand& operand, bool written) const {
  if (exchange(operand)) {
    operand.tensor = usable(name, *operand.exchanged, written);
    return;
  }
  operand.capsule = invoke(operand.producer->capsule, interned(name), operand.array, stream());
  operand.tensor = open_capsule(name, operand.capsule, written);
}

const rocd_tensor* Call::input(const char* name, nb::handle array) {
  if (first_tensor_ != nullptr && array.is(first_)) return first_tensor_;
  Operand& operand = admit(name, array, false);
  if (needs_copy(*operand.tensor)) replace_with_copy(name, operand);
  return operand.tensor;
}

// Where the producer cannot copy, the library says what is wrong.
void Call::replace_with_copy(const char* name, Operand& operand) const {
  if (operand.producer->copy.is_none()) return;
  operand.array = invoke(operand.producer->copy, operand.array);
  borrow(name, operand, false);
}

const rocd_tensor* Call::first_as_rows() {
  if (first_tensor_->ndim == 0) invalid(std::string(first_name_) + " has rank 0");
  if (Rows(*first_tensor_).evenly_spaced) return first_tensor_;
  Operand& operand = admit(first_name_, first_, false);
  replace_with_copy(first_name_, operand);
  return operand.tensor;
}

const rocd_tensor* Call::output(const char* name, nb::handle array) {
  Operand& operand = admit(name, array, true);
  operand.is_callers_output = true;
  return operand.tensor;
}

const rocd_tensor* Call::result(const char* name, nb::object& array, std::span<const int64_t> shape,
                                nb::handle dtype, nb::handle fill) {
  if (!array.is_none()) {
    const rocd_tensor* tensor = output(name, array);
    if (!dtype.is_none() && array.attr("dtype").not_equal(dtype)) {
      invalid(std::string(name) + " has type " + nb::str(nb::handle(array.attr("dtype"))).c_str() +
              ", but dtype is " + nb::str(dtype).c_str());
    }
    return tensor;
  }
  array = fill.is_none() ? invoke(producer_->empty, first_, to_tuple(shape), dtype)
                         : invoke(producer_->full, first_, to_tuple(shape), dtype, fill);
  Operand& operand = add(array, producer_of(name, array));
  borrow(name, operand, true);
  return operand.tensor;
}

const rocd_tensor* Call::exact_result(nb::object& out, const Shape& shape, nb::handle dtype) {
  const rocd_tensor* tensor = result("out", out, shape, dtype);
  if (!std::ranges::equal(sizes_of(*tensor), shape)) {
    invalid("out has shape " + shown(to_tuple(sizes_of(*tensor))) + "; it must be " +
            shown(to_tuple(shape)));
  }
  return tensor;
}

void Call::use_workspace(nb::handle workspace) {
  const rocd_tensor& row = *output("workspace", workspace);
  const rocd_device device = first_tensor_->device;
  if (row.ndim != 1 || (stride_of(row, 0) != 1 && row.shape[0] > 1) ||
      row.device.type != device.type || row.device.id != device.id) {
    invalid(std::string("workspace must be one dense row, on the device of ") + first_name_);
  }
  options_.workspace = start_of(row);
  options_.workspace_bytes = row.shape[0] * row.dtype.bits / 8;
}

}  // namespace rocd::python
