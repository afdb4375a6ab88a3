#include "framework/reference/weights.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace rocd::reference {
namespace {

constexpr int kIq4[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
constexpr double kE2m1[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};

double e2m1(int code) { return code < 8 ? kE2m1[code] : -kE2m1[code - 8]; }
double e8m0(double byte) { return byte == 255 ? NAN : std::ldexp(1, static_cast<int>(byte) - 127); }

double e4m3(int byte) {
  const int exponent = byte >> 3 & 15, mantissa = byte & 7;
  if (exponent == 15 && mantissa == 7) return NAN;
  const double magnitude =
      exponent == 0 ? std::ldexp(mantissa / 8.0, -6) : std::ldexp(1 + mantissa / 8.0, exponent - 7);
  return byte < 128 ? magnitude : -magnitude;
}

int nibble_of(double word, int64_t index) {
  return static_cast<int>(static_cast<uint64_t>(static_cast<int64_t>(word)) >> 4 * index & 15);
}

/// Element `i` of a block whose bytes `b` gives.
template <class Bytes>
float block_value(std::string_view format, Bytes b, int i) {
  const auto h = [&](int at) {
    const auto bits = static_cast<uint16_t>(b(at) + 256 * b(at + 1));
    return static_cast<float>(load(Type::f16, &bits));
  };
  const auto s8 = [&](int at) { return static_cast<int8_t>(b(at)); };
  const auto nib = [&](int at, int index) {
    return index < 16 ? b(at + index) % 16 : b(at + index - 16) / 16;
  };
  const auto bit = [&](int at, int index) { return b(at + index / 8) >> index % 8 & 1; };
  const auto times = [](float scale, int value) { return scale * static_cast<float>(value); };
  const int j = i / 32, l = i % 32;

  if (format == "q4_0") return times(h(0), nib(2, i) - 8);
  if (format == "q4_1") return times(h(0), nib(4, i)) + h(2);
  if (format == "q5_0") return times(h(0), nib(6, i) + 16 * bit(2, i) - 16);
  if (format == "q5_1") return times(h(0), nib(8, i) + 16 * bit(4, i)) + h(2);
  if (format == "q8_0") return times(h(0), s8(2 + i));
  if (format == "iq4_nl") return times(h(0), kIq4[nib(2, i)]);
  if (format == "gguf_mxfp4") return static_cast<float>(std::ldexp(e2m1(nib(1, i)), b(0) - 127));
  if (format == "iq4_xs") {
    const int scale =
        (b(4 + j / 2) >> j % 2 * 4 & 15) + 16 * bit(2, 2 * j) + 32 * bit(2, 2 * j + 1);
    return times(times(h(0), scale - 32), kIq4[nib(8 + 16 * j, l)]);
  }
  if (format == "q6_k") {
    const int half = i / 128, t = j % 4;
    const int low = b(64 * half + 32 * (t % 2) + l) >> (t < 2 ? 0 : 4) & 15;
    const int high = b(128 + 32 * half + l) >> 2 * t & 3;
    return times(times(h(208), s8(192 + i / 16)), low + 16 * high - 32);
  }
  const auto s = [&](int t) { return b(4 + t); };
  const int scale = j < 4 ? s(j) % 64 : s(j + 4) % 16 + 16 * (s(j - 4) / 64);
  const int minimum = j < 4 ? s(j + 4) % 64 : s(j + 4) / 16 + 16 * (s(j) / 64);
  int q = b((format == "q5_k" ? 48 : 16) + 32 * (j / 2) + l) >> j % 2 * 4 & 15;
  if (format == "q5_k") q += 16 * (b(16 + l) >> j & 1);
  return times(times(h(0), scale), q) - times(h(2), minimum);
}

bool all_finite(const std::vector<float>& values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

}  // namespace

Block block_of(std::string_view format) {
  static const std::map<std::string_view, Block> kBlocks = {
      {"q4_0", {32, 18, {0}}},      {"q4_1", {32, 20, {0, 2}}},  {"q5_0", {32, 22, {0}}},
      {"q5_1", {32, 24, {0, 2}}},   {"q8_0", {32, 34, {0}}},     {"q4_k", {256, 144, {0, 2}}},
      {"q5_k", {256, 176, {0, 2}}}, {"q6_k", {256, 210, {208}}}, {"iq4_nl", {32, 18, {0}}},
      {"iq4_xs", {256, 136, {0}}},  {"gguf_mxfp4", {32, 17, {}}}};
  const auto found = kBlocks.find(format);
  return found != kBlocks.end() ? found->second : Block{};
}

float Checkpoint::value(int64_t e, int64_t n, int64_t k) const {
  if (const Block block = block_of(format); block.columns != 0) {
    const auto byte = [&](int at) {
      return static_cast<int>(codes.get(e, n, k / block.columns * block.bytes + at));
    };
    return block_value(format, byte, static_cast<int>(k % block.columns));
  }
  const int64_t g = group_index ? static_cast<int64_t>(group_index.get(e, k)) : k / group_size;
  double value = 0;
  if (format == "dense") {
    value = codes.get(e, n, k);
  } else if (format == "awq") {
    constexpr int kPlaces[] = {0, 4, 1, 5, 2, 6, 3, 7};
    value = scales.get(e, g, n) * (nibble_of(codes.get(e, k, n / 8), kPlaces[n % 8]) -
                                   nibble_of(zeros.get(e, g, n / 8), kPlaces[n % 8]));
  } else if (format.starts_with("gptq")) {
    const double word = zeros.get(e, g, n / 8) + (format == "gptq" ? 0x11111111 : 0);
    value =
        scales.get(e, g, n) * (nibble_of(codes.get(e, k / 8, n), k % 8) - nibble_of(word, n % 8));
  } else if (format == "pack_quantized") {
    const int zero = zeros ? nibble_of(zeros.get(e, n / 8, g), n % 8) : 8;
    value = scales.get(e, n, g) * (nibble_of(codes.get(e, n, k / 8), k % 8) - zero);
  } else if (format == "mxfp4") {
    value = e2m1(nibble_of(codes.get(e, n, k / 32, k % 32 / 2), k % 2)) *
            e8m0(scales.get(e, n, k / 32));
  } else if (format == "fp8") {
    const double scale = scales.get(e, n / group_rows, g);
    value = e4m3(static_cast<int>(codes.get(e, n, k))) *
            (scales.type == Type::u8 ? e8m0(scale) : scale);
  } else {
    const auto code = static_cast<uint8_t>(nibble_of(codes.get(e, n, k / 2), 1 - k % 2));
    value = decode(format == "nf4" ? Format::nf4 : Format::fp4, code) * scales.get(e, n, g);
  }
  return static_cast<float>(value);
}

Group quantize_mxfp4(const std::vector<float>& values) {
  if (!all_finite(values)) return {255, 0, std::vector<uint32_t>(values.size())};
  float largest = 0;
  for (const float value : values) largest = std::max(largest, std::abs(value));
  const int exponent = largest == 0 ? -127 : std::max(std::ilogb(largest) - 2, -127);
  Group group{exponent + 127.0};
  for (const float value : values) {
    const auto distance = [&](uint32_t code) {
      return std::abs(std::ldexp(kE2m1[code], exponent) - std::abs(value));
    };
    // The first of the nearest wins, so a tie goes to an even code.
    const uint32_t code = std::ranges::min({0U, 2U, 4U, 6U, 1U, 3U, 5U, 7U}, {}, distance);
    group.codes.push_back(code + (std::signbit(value) ? 8 : 0));
  }
  return group;
}

Group quantize_int4(const std::vector<float>& values, Type scale_type, bool symmetric) {
  const float low = std::min(std::ranges::min(values), 0.0F),
              high = std::max(std::ranges::max(values), 0.0F);
  Group group{rounded(scale_type, symmetric ? std::max(-low, high) / 7.5F : high / 15 - low / 15)};
  if (!all_finite(values) || std::isinf(group.scale)) group.scale = NAN;
  const auto code = [&](float value, int zero_point) {
    const float steps =
        group.scale > 0 ? std::nearbyint(value / static_cast<float>(group.scale)) : 0;
    return std::clamp(static_cast<int>(steps) + zero_point, 0, 15);
  };
  if (!symmetric) group.zero_point = code(-low, 0);
  for (const float value : values) group.codes.push_back(code(value, group.zero_point));
  return group;
}

}  // namespace rocd::reference
