#include "providers/aotriton/fixup_threads.hpp"

namespace fixups = rocd::impl::aotriton;

ROCD_FIXUP long thread_in_grid() {
  return long{__builtin_amdgcn_workgroup_id_x()} * fixups::kFixupThreads +
         __builtin_amdgcn_workitem_id_x();
}

extern "C" __attribute__((global)) void aotriton_select_rows_v1(fixups::SelectRows args) {
  fixups::select_rows(args, thread_in_grid());
}

extern "C" __attribute__((global)) void aotriton_finish_rows_v1(fixups::FinishRows args) {
  fixups::finish_rows(args, thread_in_grid(), __builtin_amdgcn_workgroup_id_y(),
                      __builtin_amdgcn_workgroup_id_z());
}
