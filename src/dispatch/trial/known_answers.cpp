#include "dispatch/trial/known_answers.hpp"

#include <algorithm>

#include "dispatch/ranking/ranking.hpp"
#include "dispatch/trial/trial_device.hpp"
#include "ops/known_call.hpp"

namespace rocd::impl {
namespace {

void run_in_turn(void*, int32_t count, rocd_task_fn task, void* argument) {
  for (int32_t i = 0; i < count; ++i) task(argument, i);
}

/// A stream, and memory that lasts as long as it does. The CPU's stream is null.
class TestStream {
 public:
  explicit TestStream(const Subject& subject) : subject_(subject), hip_(subject.hip) {
    if (hip_ == nullptr) return;
    hip_->check(hip_->hipStreamCreateWithFlags(&stream_, hip::kStreamNonBlocking),
                "create a stream");
  }

  ~TestStream() {
    if (hip_ == nullptr) return;
    HipError error = hip_->hipStreamSynchronize(stream_);
    try {
      subject_.kernels.forget_stream(stream_);
    } catch (...) {  // NOLINT(bugprone-empty-catch): the rest must be released all the same.
    }
    error |= hip_->hipStreamDestroy(stream_);
    if (error != hip::kSuccess) hip_->hipGetLastError();
  }

  TestStream(const TestStream&) = delete;
  TestStream& operator=(const TestStream&) = delete;

  /// Returns what is wrong with the answer.
  std::optional<std::string> run(const KnownCall& call) {
    const TrialDevice trial(hip_, stream_);
    const auto allocate = [&](uint64_t bytes) {
      return static_cast<char*>(allocations_.emplace_back(trial.allocate_anywhere(bytes)).get());
    };
    char* memory = allocate(call.memory.size());
    const Problem problem = call.problem(memory, subject_.device.id);
    Launch launch{.struct_size = sizeof(Launch),
                  .device = subject_.device.id,
                  .arch = subject_.device.arch.c_str(),
                  .stream = stream_,
                  .parallel_for = run_in_turn,
                  .threads = 1};
    launch.workspace_bytes = subject_.kernels.workspace_bytes(problem, launch);
    launch.workspace = allocate(launch.workspace_bytes);

    trial.upload(memory, call.memory);
    subject_.kernels.launch(problem, launch);
    if (const HipError error = hip_ != nullptr ? hip_->hipStreamSynchronize(stream_) : 0) {
      if (error == hip::kOutOfMemory) hip_->check(error, "wait for a test");
      hip_->hipGetLastError();
      return text("its work ended in HIP error {}", error);
    }
    return call.fault_in(trial.download(memory, call.memory.size()));
  }

 private:
  const Subject& subject_;
  const Hip* hip_;
  void* stream_ = nullptr;
  std::vector<TrialDevice::Handle> allocations_;
};

/// The different reasons for which a library has passed over known calls.
class Refusals {
 public:
  /// Backing out says more than a call that it never claimed to serve, so that is told first.
  void add(const std::string& message, bool backed_out) {
    if (std::ranges::count(messages_, message) > 0) return;
    messages_.insert(backed_out ? messages_.begin() + fallbacks_++ : messages_.end(), message);
  }

  [[nodiscard]] std::string str() const {
    return messages_.empty() ? "there is no known-answer test for it" : join(messages_, "; ");
  }

 private:
  std::vector<std::string> messages_;
  std::ptrdiff_t fallbacks_ = 0;
};

TestResult test_calls(const Subject& subject, const std::vector<KnownCall>& calls,
                      Refusals& refusals) {
  const ProviderRules no_rules("");
  TestStream stream(subject);
  int passed = 0;
  for (const KnownCall& call : calls) {
    const Problem problem = call.sample(subject.device.id);
    if (Reason reason; !is_capable(subject.candidate, {problem, no_rules}, Why(reason))) {
      refusals.add(reason.message, /*backed_out=*/false);
      continue;
    }
    std::optional<std::string> fault;
    try {
      fault = stream.run(call);
    } catch (const Declined& declined) {
      refusals.add(declined.reason().message, /*backed_out=*/true);
      continue;
    } catch (const Error& error) {
      if (error.status() != ROCD_LAUNCH_FAILED) throw;
      fault = error.what();
    }
    if (fault) return {Outcome::kFailed, text("in {}, {}", summary(problem), *fault)};
    ++passed;
  }
  if (passed == 0) return {Outcome::kDeclined, refusals.str()};
  return {Outcome::kPassed, text("{} known answers", passed)};
}

TestResult test_type(const Subject& subject, rocd_op op, rocd_type type, Refusals& refusals) {
  std::vector<KnownCall> calls;
  while (auto call = operation_of(op).known_call(op, type, calls.size()))
    calls.push_back(std::move(*call));
  std::ranges::move(subject.candidate.known_calls(op, type), std::back_inserter(calls));
  return test_calls(subject, calls, refusals);
}

}  // namespace

TestResult run_known_answers(const Subject& subject, rocd_op op, rocd_type type) {
  Refusals refusals;
  return test_type(subject, op, type, refusals);
}

void require_known_answers(const Subject& subject, rocd_op op) {
  bool any_passed = false;
  Refusals refusals;
  for (const rocd_type type : kTypes) {
    if (!is_defined(op, type) || (subject.candidate.types & ROCD_BIT(type)) == 0) continue;
    const TestResult result = test_type(subject, op, type, refusals);
    if (result.outcome == Outcome::kFailed) {
      throw Declined({"wrong_answer", "it failed a known-answer test: " + result.message,
                      "Install another build of it"});
    }
    any_passed |= result.outcome == Outcome::kPassed;
  }
  if (!any_passed) {
    throw Declined({"unproven", "it served none of the known-answer calls: " + refusals.str(),
                    "Install a build that supports this device"});
  }
}

void require_known_answers(const Subject& subject, const TestedKernel& kernel) {
  const auto alone = dynamic_cast<SelfTestedKernels&>(subject.kernels).only(kernel);
  Refusals refusals;
  const std::vector<KnownCall> calls = operation_of(kernel.op).kernel_calls(
      kernel.op, kernel.type, kernel.tile, kernel.merge != nullptr);
  const TestResult result =
      test_calls({subject.candidate, *alone, subject.device, subject.hip}, calls, refusals);
  if (result.outcome == Outcome::kPassed) return;
  throw Declined({"wrong_answer", "it failed a known-answer test: " + result.message, {}});
}

}  // namespace rocd::impl
