#include "ops/call_spec.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "support/error.hpp"

namespace rocd::impl {
namespace {

constexpr std::size_t kPresentOffset = sizeof(uint32_t);

template <class T>
T get_at(const void* holder, std::size_t offset) {
  T value;
  std::memcpy(static_cast<void*>(&value), static_cast<const char*>(holder) + offset, sizeof(T));
  return value;
}

template <class T>
void set_at(char* holder, std::size_t offset, T value) {
  std::memcpy(holder + offset, static_cast<const void*>(&value), sizeof(T));
}

/// Nothing if it is absent.
std::optional<std::string> option_text(const CallSpec::Slot& slot) {
  const Field& field = slot.field;
  const bool is_flagged = (get_at<uint32_t>(slot.holder, kPresentOffset) & field.presence) != 0;
  const auto spell = [&]<class T>(T) {
    const auto value = get_at<T>(slot.holder, field.offset);
    return is_flagged || value != 0 ? std::optional(text("{}", value)) : std::nullopt;
  };
  switch (field.kind) {
    case Field::kInteger:
      return spell(int64_t{});
    case Field::kFloat:
      return spell(float{});
    case Field::kDouble:
      return spell(double{});
    case Field::kChoice:
      if (const auto code = get_at<int32_t>(slot.holder, field.offset)) {
        return field.choices[code - 1];
      }
      break;
    case Field::kTensor:
    case Field::kStruct:
      break;
  }
  return std::nullopt;
}

}  // namespace

int64_t byte_size(std::string_view name, const DataType& type, const Shape& shape) {
  int64_t bytes = type.bytes();
  for (const int64_t size : shape) {
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes)) {
      reject("tensor {} has shape {}, whose size overflows the limit of 2^63 - 1 bytes",
             quote(name), shape_text(shape));
    }
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bytes;
}

CallSpec::CallSpec(rocd_op operation, rocd_device device, NamedValues given)
    : op(operation), options(std::move(given)), device_(device) {
  add_struct("", operation_of(op).arguments, Field::kAsInside, nullptr);
}

CallSpec::CallSpec(const Call& call) : op(call.problem.op), device_(call.device) {
  add_struct("", operation_of(op).arguments, Field::kAsInside, call.args);
  for (const Slot& each : slots) {
    if (auto spelt = option_text(each)) options.values[each.field.name] = std::move(*spelt);
  }
}

char* CallSpec::add_struct(const char* name, const Struct& layout, Field::Role role,
                           const void* from) {
  std::vector<uint64_t>& words = structs_[name];
  words.resize(layout.size / sizeof(uint64_t) + 1);
  auto* holder = reinterpret_cast<char*>(words.data());
  if (from != nullptr) std::memcpy(holder, from, std::min(layout.size, get_at<uint32_t>(from, 0)));
  set_at(holder, 0, layout.size);
  for (const Field& field : layout.fields) {
    const Field::Role own = role == Field::kAsInside ? field.role : role;
    if (field.kind != Field::kStruct) {
      slots.push_back({field, holder, own == Field::kOutput});
      continue;
    }
    const auto* given = get_at<const void*>(holder, field.offset);
    set_at(holder, field.offset, add_struct(field.name, *field.inside, own, given));
  }
  return holder;
}

const CallSpec::Slot& CallSpec::slot(std::string_view name) const {
  for (const Slot& each : slots) {
    if (each.field.name == name) return each;
  }
  fail(ROCD_INTERNAL_ERROR, "{} has no field {}", op_name(op), name);
}

Shape CallSpec::transposed(const Field& field, Shape shape) {
  const Transposition* swap = field.transposition;
  if (swap != nullptr && options.flag(swap->option, swap->swapped, swap->plain) &&
      swap->second < std::ssize(shape)) {
    std::swap(shape.rbegin()[swap->first], shape.rbegin()[swap->second]);
  }
  return shape;
}

TensorSpec& CallSpec::add(std::string_view name, const DataType& type, const Shape& shape) {
  const Slot& place = slot(name);
  const Shape stored = transposed(place.field, shape);
  const int64_t bytes = byte_size(name, type, stored);
  Shape strides(shape.size());
  int64_t stride = 1;
  for (std::size_t d = shape.size(); d-- > 0;) {
    strides[d] = std::exchange(stride, stride * std::max<int64_t>(stored[d], 1));
  }
  TensorSpec& added = tensors.emplace_back();
  added.name = name;
  added.is_output = place.is_output;
  added.stored = {&type, stored};
  added.shape = shape;
  added.strides = transposed(place.field, strides);
  added.bytes = bytes;
  added.tensor = {.device = device_,
                  .ndim = static_cast<int32_t>(shape.size()),
                  .dtype = type.dtype,
                  .shape = added.shape.data(),
                  .strides = added.strides.data()};
  set_at(place.holder, place.field.offset, &added.tensor);
  return added;
}

void CallSpec::alias(std::string_view name, std::string_view other) {
  const Slot &to = slot(name), &from = slot(other);
  set_at(to.holder, to.field.offset, get_at<const void*>(from.holder, from.field.offset));
}

const TensorSpec* CallSpec::find(std::string_view name) const {
  const auto found = std::ranges::find(tensors, name, &TensorSpec::name);
  return found != tensors.end() ? &*found : nullptr;
}

void CallSpec::read_option(std::string_view name) {
  const auto& [field, holder, is_output] = slot(name);
  switch (field.kind) {
    case Field::kInteger:
      set_at(holder, field.offset, options.number<int64_t>(field.name));
      break;
    case Field::kFloat:
      set_at(holder, field.offset, options.number<float>(field.name));
      break;
    case Field::kDouble:
      set_at(holder, field.offset, options.number<double>(field.name));
      break;
    case Field::kChoice:
      set_at(holder, field.offset,
             static_cast<int32_t>(1 + options.index_among(field.name, field.choices)));
      break;
    case Field::kTensor:
    case Field::kStruct:
      return;
  }
  set_at(holder, kPresentOffset, get_at<uint32_t>(holder, kPresentOffset) | field.presence);
}

void CallSpec::read_options(bool as_in_cases) {
  for (const auto& [field, holder, is_output] : slots) {
    if (field.kind == Field::kTensor || (as_in_cases && field.in_cases != Field::kStored)) continue;
    if (options.has(field.name) || !field.is_optional) read_option(field.name);
  }
}

rocd_op op_named(NamedValues& options, const std::string& key) {
  std::array<const char*, std::size(kOps)> names{};
  std::ranges::transform(kOps, names.begin(), op_name);
  return kOps[options.index_among(key, names)];
}

}  // namespace rocd::impl
