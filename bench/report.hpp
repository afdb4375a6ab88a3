// What a run says of itself, beside its table.
#pragma once

#include "table.hpp"

namespace rocd::bench {

std::vector<std::string> providers_of(const Context& context);

// The CPU kernels for an instruction set, such as "x86-64-v3". Empty if this machine cannot run
// any.
std::string cpu_pack(const Context& context, const std::string& isa);

Header describe_run(const Target& target, const rocd_device_info& device, const Rules& rules,
                    const Comparison& comparison);

// `publishable` says that this is a whole, correct run of the standard shapes on a CPU.
std::string to_json(const Header& header, const Comparison& comparison,
                    const std::vector<Row>& rows, bool publishable);

}  // namespace rocd::bench
