// Input: a recorded problem, or one in words. If the library accepts its shapes, the data made up
// for it must be acceptable too, since on a GPU nothing would check its lengths and page numbers.
#include "cases/record.hpp"
#include "cases/problem_text.hpp"
#include "fuzz.hpp"
#include "ops/call.hpp"
#include "support/error.hpp"

namespace rocd::fuzz {
namespace {

constexpr int64_t kMostBytes = 1 << 16;

void require_runnable(impl::CallSpec& call) {
  std::deque<std::string> memory;
  for (impl::TensorSpec& operand : call.tensors) {
    if (operand.bytes > kMostBytes) return;
    operand.tensor.data = memory.emplace_back(invent_contents(call, operand)).data();
  }
  if (call.op == ROCD_OP_ATTENTION_BACKWARD) {
    static_cast<const rocd_attention_args*>(call.args("forward"))->dropout->mask_id = 1;
  }
  try {
    const impl::Call checked(call.op, call.args(), impl::Purpose::kRun);
  } catch (const impl::Error&) {
    require(false);
  }
}

}  // namespace

bool test_input(std::string_view input) {
  try {
    const rocd_device cpu{ROCD_DEVICE_CPU, 0};
    impl::CallSpec call = impl::is_problem_text(input)
                              ? impl::read_problem_text(input, cpu)
                              : impl::read_record(impl::parse_record(input), cpu);
    const impl::Call planned(call.op, call.args(), impl::Purpose::kPlan);
    require_runnable(call);
    return true;
  } catch (const impl::Error& error) {
    require(error.status() == ROCD_INVALID_ARGUMENT && is_printable(error.what()));
  }
  return false;
}

}  // namespace rocd::fuzz
