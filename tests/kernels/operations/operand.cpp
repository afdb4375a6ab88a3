#include "kernels/operations/operand.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/text.hpp"

namespace rocd::suite {
namespace {

using impl::text;

struct TypeFacts {
  const char* name;
  rocd_dtype dtype;
};

const TypeFacts& facts(Type type) {
  static constexpr TypeFacts kFacts[] = {{"f64", f64},      {"f32", f32},    {"f16", f16},
                                         {"bf16", bf16},    {"i32", i32},    {"u8", u8},
                                         {"bool", boolean}, {"e4m3", e4m3fn}};
  return kFacts[static_cast<int>(type)];
}

reference::View broadcast(const void* data, Type type, const Shape& shape, const Shape& strides,
                          std::size_t rank) {
  reference::View view{data, type, {}};
  for (std::size_t d = 0; d < shape.size(); ++d) {
    view.stride.at(rank - shape.size() + d) = shape[d] == 1 ? 0 : strides[d];
  }
  return view;
}

/// Dimensions from the fastest-moving to the slowest.
std::vector<std::size_t> memory_order(std::size_t rank, Layout layout, Random& random) {
  std::vector<std::size_t> order(rank);
  std::iota(order.rbegin(), order.rend(), 0);
  if (layout == Layout::transposed && rank >= 2) std::swap(order[0], order[1]);
  if (layout == Layout::bshd && rank >= 3) std::swap(order[1], order[2]);
  if (layout == Layout::wild && random.one_in(2)) {
    for (int64_t i = std::ssize(order) - 1; i > 0; --i) {
      std::swap(order[i], order[random.between(0, i)]);
    }
  }
  return order;
}

}  // namespace

Operand::Operand(std::string name, Role role, Type type, Shape shape, Layout layout, Random& random)
    : name_(std::move(name)), role_(role), type_(type), shape_(std::move(shape)) {
  arrange(layout, random);
  const int64_t end = count() == 0 ? first_byte() : byte_of(count() - 1) + size_of(type_);
  image_.assign(end + kGuardBytes, 0xff);
  // An output's NaN differs from an input's, so that a stray copy of one to the other shows.
  if (role_ == Role::output) {
    for (std::size_t i = 0; i < image_.size(); i += 2) image_[i] = 0xfd;
  }
}

void Operand::arrange(Layout layout, Random& random) {
  const bool wild = layout == Layout::wild;
  strides_.resize(shape_.size());
  skew_ = wild && random.one_in(2) ? random.between(1, 7) : 0;
  int64_t stride = wild && random.one_in(5) ? random.between(2, 3) : 1;
  bool fastest = true;
  for (const std::size_t d : memory_order(shape_.size(), layout, random)) {
    if (wild && role_ == Role::input && random.one_in(12)) continue;
    strides_[d] = stride;
    stride *= std::max<int64_t>(shape_[d], 1);
    if (fastest && layout == Layout::padded) stride += 8;
    if (fastest && layout == Layout::every_second_row) stride *= 2;
    if (wild && random.one_in(2)) stride += random.between(1, 9);
    fastest = false;
  }
}

int64_t Operand::count() const {
  return std::accumulate(shape_.begin(), shape_.end(), int64_t{1}, std::multiplies<>());
}

int64_t Operand::byte_of(int64_t position) const {
  int64_t offset = 0;
  for (std::size_t d = shape_.size(); d-- > 0; position /= shape_[d]) {
    offset += position % shape_[d] * strides_[d];
  }
  return first_byte() + offset * size_of(type_);
}

void Operand::fill(const std::function<double(int64_t)>& value) {
  for (int64_t i = 0, end = count(); i < end; ++i) store(type_, &image_[byte_of(i)], value(i));
}

std::vector<double> Operand::values() const {
  std::vector<double> result(count());
  for (int64_t i = 0; i < std::ssize(result); ++i) result[i] = load(type_, &image_[byte_of(i)]);
  return result;
}

reference::View Operand::view(std::size_t rank) const {
  return broadcast(&image_[first_byte()], type_, shape_, strides_, rank);
}

reference::View Operand::view(std::size_t rank, std::vector<double>& doubles) const {
  doubles.resize(count());
  Shape dense(shape_.size());
  std::exclusive_scan(shape_.rbegin(), shape_.rend(), dense.rbegin(), int64_t{1},
                      std::multiplies<>());
  return broadcast(doubles.data(), Type::f64, shape_, dense, rank);
}

void Operand::place(void* image, rocd_device device) {
  tensor_ = Tensor(static_cast<char*>(image) + first_byte(), facts(type_).dtype, shape_, device)
                .with_strides(strides_);
}

std::string Operand::fault(Bytes after, bool served, bool by_vendor) const {
  if (role_ == Role::output && served) {
    const bool lenient = by_vendor && !expected.vendor_bounds.empty();
    const std::vector<double>& bounds = lenient ? expected.vendor_bounds : expected.bounds;
    for (int64_t i = 0, end = count(); i < end; ++i) {
      const int64_t byte = byte_of(i);
      const double got = load(type_, &after[byte]);
      const double wanted = expected.values.at(i);
      const bool is_same = got == wanted || (std::isnan(got) && std::isnan(wanted));
      if (!is_same && !(std::abs(got - wanted) <= bounds.at(i))) {
        return text("{}[{}] is {}, expected {} within {}", name_, i, got, wanted, bounds[i]);
      }
      std::copy_n(&image_[byte], size_of(type_), &after[byte]);
    }
  }
  if (after == image_) return {};
  const int64_t changed = std::ranges::mismatch(after, image_).in1 - after.begin();
  return text("{}: byte {} was written, and should not have been; the tensor spans {} bytes", name_,
              changed - first_byte(), end_byte() - first_byte());
}

std::string Operand::description() const {
  return text("{}: {} {}, strides {}, {} elements past alignment", name_, facts(type_).name,
              list_text(shape_), list_text(strides_), skew_);
}

Tensor tensor_of(const Operand* operand) {
  return operand != nullptr ? operand->tensor() : Tensor();
}

reference::View view_of(const Operand* operand, std::size_t rank) {
  return operand != nullptr ? operand->view(rank) : reference::View();
}

rocd_dtype dtype_of(Type type) { return facts(type).dtype; }

std::string list_text(const Shape& values) {
  std::vector<std::string> pieces;
  for (const int64_t value : values) pieces.push_back(std::to_string(value));
  return text("({})", impl::join(pieces));
}

}  // namespace rocd::suite
