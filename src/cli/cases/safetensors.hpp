// The safetensors format: an 8-byte length, a JSON header of that length, then the tensors' bytes.
#pragma once

#include <rocm_dispatch/rocm_dispatch.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace rocd::cli {

using Shape = std::vector<int64_t>;

/// "(2, 3)"
std::string shape_text(const Shape& shape);

struct ElementType {
  std::string_view name;  ///< As safetensors spells it.
  rocd_dtype dtype;
  double (*load)(const char* element);

  [[nodiscard]] int64_t bytes() const { return dtype.bits / 8; }
};

extern const ElementType kF64, kF32, kF16, kBf16, kI64, kI32, kU8;

/// Dense and row-major. It does not own its bytes, which need not be aligned.
struct StoredTensor {
  const ElementType* type = nullptr;
  Shape shape;
  std::string_view bytes;

  [[nodiscard]] int64_t count() const { return std::ssize(bytes) / type->bytes(); }
  [[nodiscard]] double at(int64_t i) const { return type->load(bytes.data() + i * type->bytes()); }
};

/// Rejects a shape whose size overflows, even if another dimension is 0, so strides cannot either.
int64_t byte_size(std::string_view name, const ElementType& type, const Shape& shape);

struct Safetensors {
  std::map<std::string, std::string> metadata;
  std::map<std::string, StoredTensor> tensors;
};

inline constexpr uint64_t kMaxHeaderBytes = 1 << 20;

/// The result points into `file`. Limits: kMaxHeaderBytes, ROCD_MAX_RANK dimensions, and the
/// types above. The tensors must cover the data exactly. Anything else throws a Failure.
Safetensors parse_safetensors(std::string_view file);

/// Throws likewise, given only enough of the file's start for any header.
void check_safetensors(std::string_view start, uint64_t file_bytes);

std::string serialize(const Safetensors& contents);

}  // namespace rocd::cli
