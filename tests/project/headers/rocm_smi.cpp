#include <rocm_smi/rocm_smi.h>

#include "plain.hpp"
#include "platform/smi.hpp"

namespace rocd::impl {

// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments form a type.
#define CHECK_SMI(required, name, parameters) CHECK_IF_##required(name, int parameters)
ROCD_SMI_FUNCTIONS(CHECK_SMI)

static_assert(smi::kSuccess == RSMI_STATUS_SUCCESS);
static_assert(smi::kVram == RSMI_MEM_TYPE_VRAM);

}  // namespace rocd::impl
