#pragma once

namespace rocd::impl::cpu {

// On AMD's cores the instruction does twice the work of an f32 multiply-add in the same time. On
// Intel's it is reported to do half (libxsmm/tpp-mlir#1025, for Emerald Rapids).
bool pairs_are_fast();

}  // namespace rocd::impl::cpu
