#include "cpu/pairs/processor.hpp"

#include "cpu/vector/highway.hpp"  // So that the linter sees the model.

bool rocd::impl::cpu::pairs_are_fast() { return true; }
