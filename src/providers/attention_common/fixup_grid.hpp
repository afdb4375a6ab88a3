// Fix-up kernels run around a vendor's. Each is a function of one thread's place in the grid, so
// that the same source runs on the host in tests.
#pragma once

namespace rocd::impl {

inline constexpr int kFixupThreads = 256;

}  // namespace rocd::impl

#define ROCD_FIXUP_KERNEL(symbol, function, Args)                                               \
  extern "C" __attribute__((global)) void symbol(Args args) {                                   \
    const long first = long{__builtin_amdgcn_workgroup_id_x()} * rocd::impl::kFixupThreads;     \
    function(args, first + __builtin_amdgcn_workitem_id_x(), __builtin_amdgcn_workgroup_id_y(), \
             __builtin_amdgcn_workgroup_id_z());                                                \
  }
