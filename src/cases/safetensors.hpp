// The safetensors format: an 8-byte length, a JSON header of that length, then the tensors' bytes.
#pragma once

#include "ops/call_spec.hpp"

namespace rocd::impl {

struct Safetensors {
  std::map<std::string, std::string> metadata;
  std::map<std::string, StoredTensor> tensors;
};

inline constexpr uint64_t kMaxHeaderBytes = 1 << 20;

/// The result points into `file`. Limits: kMaxHeaderBytes, ROCD_MAX_RANK dimensions, and
/// kDataTypes. The tensors must cover the data exactly. Anything else throws ROCD_INVALID_ARGUMENT.
Safetensors parse_safetensors(std::string_view file);

/// Throws likewise, given only enough of the file's start for any header.
void check_safetensors(std::string_view start, uint64_t file_bytes);

std::string serialize(const Safetensors& contents);

}  // namespace rocd::impl
