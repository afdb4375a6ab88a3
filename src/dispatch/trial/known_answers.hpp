#pragma once

#include <string>

#include "providers/provider.hpp"

namespace rocd::impl {

/// A loaded library, on a device that is current.
struct Subject {
  const Candidate& candidate;
  Kernels& kernels;
  const Device& device;
  const Hip* hip;  ///< Null for the CPU.
};

enum class Outcome { kPassed, kFailed, kDeclined };

struct TestResult {
  Outcome outcome;
  std::string message;
};

/// Runs those known calls that the library accepts, on a stream of their own. A failure of the
/// machine, such as running out of memory, is thrown and is no verdict on the library.
TestResult run_known_answers(const Subject& subject, rocd_op op, rocd_type type);

/// Tests every type. Throws Declined on a wrong answer, or if it gives none.
void require_known_answers(const Subject& subject, rocd_op op);

/// Tests one of the subject's `tested_kernels`. Throws Declined likewise.
void require_known_answers(const Subject& subject, const TestedKernel& kernel);

}  // namespace rocd::impl
