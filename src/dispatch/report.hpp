// The JSON of rocd_explain, rocd_describe and rocd_check. docs/command-line.md gives its shape.
#pragma once

#include <string>

#include "dispatch/context.hpp"
#include "ops/call.hpp"

namespace rocd::impl {

std::string explain_call(Context& context, const Call& call);
std::string describe_machine(Context& context, uint32_t flags);

/// A null `device` or `provider` means all.
std::string check_providers(Context& context, const rocd_device* device, const char* provider);

}  // namespace rocd::impl
