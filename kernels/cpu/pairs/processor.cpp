#include "cpu/pairs/processor.hpp"

#include <cpuid.h>

#include <atomic>

namespace rocd::impl::cpu {

bool pairs_are_fast() {
  // Asked once, since CPUID takes microseconds in a virtual machine.
  static constinit std::atomic<unsigned> vendor = 0;
  unsigned first_word = vendor.load(std::memory_order_relaxed);
  if (first_word == 0) {
    __get_cpuid_max(0, &first_word);
    vendor.store(first_word, std::memory_order_relaxed);
  }
  return first_word == signature_AMD_ebx;
}

}  // namespace rocd::impl::cpu
