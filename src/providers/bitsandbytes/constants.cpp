#include "providers/bitsandbytes/constants.hpp"

#include <string_view>

namespace rocd::impl::bitsandbytes {
namespace {

/// A model has one nested offset for each of its layers.
constexpr uint64_t kCapacity = 65536;

}  // namespace

const float* DeviceConstants::find_or_upload(std::span<const float> values, const Launch& launch) {
  const std::string_view bytes(reinterpret_cast<const char*>(values.data()), values.size_bytes());
  const std::scoped_lock lock(mutex_);
  if (const auto known = by_bytes_.find(bytes); known != by_bytes_.end()) return known->second;

  if ((launch.flags & ROCD_LAUNCH_CAPTURING) != 0) {
    fail(ROCD_NOT_PREPARED,
         "the stream is capturing, and bitsandbytes needs constants for these weights on the "
         "device; call rocd_prepare before the capture");
  }
  if (used_ + values.size() > kCapacity) {
    throw Declined({"nested_scales",
                    text("all {} places for distinct nested offsets are in use", kCapacity),
                    {}});
  }
  const RelaxedCapture relaxed(&hip_);
  if (!memory_) memory_.emplace(hip_, kCapacity * sizeof(float), "bitsandbytes' constants");
  auto* slot = static_cast<float*>(memory_->data()) + used_;
  hip_.check(
      hip_.hipMemcpyAsync(slot, bytes.data(), bytes.size(), hip::kCopyHostToDevice, launch.stream),
      "uploading constants");
  hip_.check(hip_.hipStreamSynchronize(launch.stream), "uploading constants");
  used_ += values.size();
  by_bytes_.emplace(bytes, slot);
  return slot;
}

}  // namespace rocd::impl::bitsandbytes
