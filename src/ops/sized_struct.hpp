// Structs that lead with `struct_size`. The other side may have been built with an older header or
// a newer one, so its struct may be shorter or longer than ours.
#pragma once

#include <rocm_dispatch/provider.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace rocd::impl {

/// A struct's size in the release that introduced it, which is the least accepted. Never edit one.
/// A struct needs a line here from its first release on.
template <class Struct>
inline constexpr uint32_t kFirstSize = sizeof(Struct);
// clang-format off
template <> inline constexpr uint32_t kFirstSize<rocd_attention_args> = 160;
template <> inline constexpr uint32_t kFirstSize<rocd_attention_backward_args> = 56;
template <> inline constexpr uint32_t kFirstSize<rocd_call_options> = 32;
template <> inline constexpr uint32_t kFirstSize<rocd_context_options> = 88;
template <> inline constexpr uint32_t kFirstSize<rocd_dequantize_4bit_args> = 32;
template <> inline constexpr uint32_t kFirstSize<rocd_dequantize_args> = 40;
template <> inline constexpr uint32_t kFirstSize<rocd_device_info> = 224;
template <> inline constexpr uint32_t kFirstSize<rocd_dropout> = 32;
template <> inline constexpr uint32_t kFirstSize<rocd_gemm_args> = 64;
template <> inline constexpr uint32_t kFirstSize<rocd_import_weights_args> = 32;
template <> inline constexpr uint32_t kFirstSize<rocd_matmul_4bit_args> = 48;
template <> inline constexpr uint32_t kFirstSize<rocd_matmul_quantized_args> = 56;
template <> inline constexpr uint32_t kFirstSize<rocd_plan> = 24;
template <> inline constexpr uint32_t kFirstSize<rocd_provider> = 456;
template <> inline constexpr uint32_t kFirstSize<rocd_quantize_4bit_args> = 32;
template <> inline constexpr uint32_t kFirstSize<rocd_quantize_args> = 32;
template <> inline constexpr uint32_t kFirstSize<rocd_quantized> = 64;
template <> inline constexpr uint32_t kFirstSize<rocd_tune_options> = 16;
template <> inline constexpr uint32_t kFirstSize<rocd_weights> = 96;
// clang-format on

/// The values of `struct_size` that are accepted for a struct.
struct StructSizes {
  uint32_t first, own, alignment;

  template <class Struct>
  static constexpr StructSizes of() {
    static_assert(kFirstSize<Struct> <= sizeof(Struct));
    return {kFirstSize<Struct>, sizeof(Struct), alignof(Struct)};
  }

  [[nodiscard]] bool accepts(uint32_t size) const;

  // Both throw ROCD_INVALID_ARGUMENT, for NULL too.
  void check(const uint32_t* struct_size, const char* name) const;
  /// Also refuses a newer struct that sets a field which this release does not know.
  void check_input(const uint32_t* struct_size, const char* name) const;
};

/// The first `size` bytes of a struct, with zero, which means absent, for the fields they lack.
template <class Struct>
Struct own_version(const void* given, std::size_t size) {
  Struct copy{};
  std::memcpy(&copy, given, std::min(size, sizeof(Struct)));
  return copy;
}

/// A caller's struct with all of this release's fields. Only one of another size is copied.
template <class Struct>
class InputStruct {
 public:
  [[gnu::always_inline]] InputStruct(const Struct* given, const char* name) : whole_(given) {
    if (given == nullptr || given->struct_size != sizeof(Struct)) [[unlikely]] {
      whole_ = adapt(given, name, copy_);
    }
  }
  InputStruct(const InputStruct&) = delete;
  InputStruct& operator=(const InputStruct&) = delete;

  const Struct& operator*() const { return *whole_; }

 private:
  [[gnu::noinline]] static const Struct* adapt(const Struct* given, const char* name,
                                               Struct& copy) {
    StructSizes::of<Struct>().check_input(reinterpret_cast<const uint32_t*>(given), name);
    copy = own_version<Struct>(given, given->struct_size);
    return &copy;
  }

  const Struct* whole_;
  Struct copy_;
};

/// For a struct of options, where NULL means that all are absent.
template <class Struct>
Struct options_or_defaults(const Struct* given) {
  return given != nullptr ? *InputStruct(given, "options") : Struct{};
}

/// A caller's struct for the library to fill in. It is checked before any work is done.
template <class Struct>
class OutputStruct {
 public:
  OutputStruct(Struct* given, const char* name) : given_(given) {
    StructSizes::of<Struct>().check(reinterpret_cast<const uint32_t*>(given), name);
  }

  /// Writes the fields that both sides know, and their size.
  void fill(Struct value) const {
    value.struct_size = std::min<uint32_t>(given_->struct_size, sizeof(Struct));
    std::memcpy(given_, &value, value.struct_size);
  }

 private:
  Struct* given_;
};

[[noreturn, gnu::cold]] void refuse_bits(uint32_t value, uint32_t known, const char* name);

/// For flags and reserved fields, to which a later release may give a meaning.
inline void check_bits(uint32_t value, uint32_t known, const char* name) {
  if ((value & ~known) != 0) refuse_bits(value, known, name);
}

}  // namespace rocd::impl
