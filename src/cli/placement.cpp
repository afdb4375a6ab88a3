#include "cli/placement.hpp"

#include <algorithm>
#include <utility>

#include "cases/problem_text.hpp"
#include "cli/output.hpp"

namespace rocd::cli {
namespace {

/// A tiny file can ask for a huge tensor, which an overcommitting kernel would grant and then kill.
void require_room(const Context& context, const impl::CallSpec& call) {
  const uint64_t host_bytes = context.devices().back().memory_bytes;
  for (const impl::TensorSpec& operand : call.tensors) {
    // It is held twice: on the device, and on its way there or back.
    const bool too_large = host_bytes > 0 && std::cmp_greater(operand.bytes, host_bytes / 2);
    if (!too_large || !operand.stored.bytes.empty()) continue;
    fail(ROCD_RUNTIME_ERROR, "{} '{}' of shape {} needs {} bytes twice over; the host has {}",
         operand.is_output ? "output" : "tensor", operand.name,
         impl::shape_text(operand.stored.shape), operand.bytes, host_bytes);
  }
}

}  // namespace

Placement place_tensors(const Context& context, rocd_device device, impl::CallSpec& call) {
  // Shapes are validated before anything of their size is allocated.
  rocd::check(rocd_prepare(context.get(), call.op, call.args(), nullptr, nullptr));
  require_room(context, call);

  const bool is_invented = std::ranges::any_of(call.tensors, [](const impl::TensorSpec& each) {
    return !each.is_output && each.bytes > 0 && each.stored.bytes.empty();
  });
  Placement buffers;
  for (impl::TensorSpec& each : call.tensors) {
    if (each.bytes == 0) continue;
    const Buffer& buffer = buffers.try_emplace(&each, context, device, each.bytes).first->second;
    each.tensor.data = buffer.data();
    if (is_invented) {
      buffer.upload(invent_contents(call, each).data());  // An output may be an input too.
    } else if (each.is_output) {
      // All bits set is NaN, so an element that is left unwritten cannot pass for a result.
      buffer.upload(std::string(each.bytes, '\xff').data());
    } else {
      buffer.upload(each.stored.bytes.data());
    }
  }
  const rocd_op forward = impl::operation_of(call.op).forward;
  if (is_invented && forward != 0) launch(context, forward, call.args("forward"));
  return buffers;
}

void launch(const Context& context, rocd_op op, const void* args) {
  // NOLINTBEGIN(bugprone-macro-parentheses): `Args` is a type.
#define ROCD_LAUNCH(code, name, Args) \
  if (op == (code))                   \
    rocd::check(rocd_##name(context.get(), static_cast<const Args*>(args), nullptr));
  // NOLINTEND(bugprone-macro-parentheses)
  ROCD_OPERATIONS(ROCD_LAUNCH)
#undef ROCD_LAUNCH
}

}  // namespace rocd::cli
