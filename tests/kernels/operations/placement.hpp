#pragma once

#include <memory>
#include <optional>

#include "kernels/operations/operand.hpp"

namespace rocd::suite {

/// Guard bytes catch stray writes on any device. On the CPU, a page catches stray reads too.
enum class Guard { bytes, page_after, page_before };

/// An operand's image in device memory, for as long as this lives.
class Placement {
 public:
  Placement(Operand& operand, const Context& context, rocd_device device, Guard guard);

  [[nodiscard]] Bytes read_back(void* stream) const;

 private:
  unsigned char* map_beside_page(Guard guard);

  const Operand* operand_;
  std::optional<Buffer> buffer_;
  std::shared_ptr<void> mapping_;
  unsigned char* image_ = nullptr;
  int64_t first_ = 0, end_ = 0;  ///< The part of the image that is mapped.
};

}  // namespace rocd::suite
