#include "array.hpp"

#include <cmath>
#include <cstring>
#include <random>

#include "common/tiles.hpp"

namespace rocd::bench {
namespace {

std::mt19937_64& generator() {
  // NOLINTNEXTLINE(bugprone-random-generator-seed): runs must be comparable.
  static std::mt19937_64 instance(1);
  return instance;
}

int64_t product(const Dims& shape) {
  int64_t size = 1;
  for (int32_t d = 0; d < shape.size(); ++d) size *= shape[d];
  return size;
}

void fill(const Type& type, char* memory, uint64_t bytes) {
  // The exponent is the bias, which is all ones, with its two low bits left random.
  uint64_t random_bits = ~uint64_t{0};
  uint64_t set_bits = 0;
  for (int shift = 0; type.fraction_bits > 0 && shift < 64; shift += type.dtype.bits) {
    random_bits &= ~(uint64_t{1} << (shift + type.dtype.bits - 2));
    set_bits |= static_cast<uint64_t>(exponent_bias(type) & ~3) << (shift + type.fraction_bits);
  }
  for (uint64_t at = 0; at < bytes; at += sizeof(uint64_t)) {
    const uint64_t word = (generator()() & random_bits) | set_bits;
    std::memcpy(memory + at, &word, std::min<uint64_t>(sizeof word, bytes - at));
  }
}

}  // namespace

Array::Array(const Target& target, Type type, const Dims& shape)
    : type_(type),
      shape_(shape),
      size_(product(shape)),
      host_(target.context, cpu, size_ * type.bytes()) {
  fill(type, host<char>(), host_.bytes());
  if (!target.is_cpu()) device_.emplace(target.context, target.device, host_.bytes());
  upload();
}

Tensor Array::part(int64_t first, const Dims& shape) const {
  const Buffer& memory = device_ ? *device_ : host_;
  return {static_cast<char*>(memory.data()) + first * type_.bytes(), type_.dtype, shape,
          memory.device()};
}

double Array::operator[](int64_t index) const {
  if (impl::same_dtype(type_.dtype, e4m3fn)) return impl::e4m3_value(host<uint8_t>()[index]);
  return decode(host<char>() + index * type_.bytes(), type_);
}

void Array::upload() const {
  if (device_) device_->upload(host_.data());
}

void Array::download() const {
  if (device_) device_->download(host_.data());
}

double Expected::scale() const { return std::sqrt(squares_); }

void Expected::compare(const Array& result, int64_t index, double leeway) const {
  // The result and each term may be rounded to the type, and each partial sum to at least f32.
  const int bits = result.type().fraction_bits;
  const double relative =
      std::ldexp(2, -bits) + std::ldexp(128, -std::max(bits, kF32.fraction_bits));
  if (std::abs(result[index] - sum_) <= leeway * relative * (std::abs(sum_) + scale())) return;
  throw std::runtime_error("wrong result: element " + std::to_string(index) + " is " +
                           std::to_string(result[index]) + ", expected " + std::to_string(sum_));
}

std::vector<int64_t> spots(int64_t count) {
  std::vector<int64_t> chosen{0, count - 1};
  while (chosen.size() < 8) chosen.push_back(static_cast<int64_t>(generator()() % count));
  return chosen;
}

}  // namespace rocd::bench
