#include "runner.hpp"

#include <chrono>
#include <thread>

namespace rocd::bench {
namespace {

using Clock = std::chrono::steady_clock;

// Longer than any pool's threads keep spinning after their last task.
constexpr std::chrono::milliseconds kSettlingTime{150};

std::string formatted(const char* format, double value) {
  char text[48];
  std::snprintf(text, sizeof text, format, value);
  return text;
}

std::string duration(double seconds) {
  return seconds < 1e-5 ? formatted("%.1f ns", seconds * 1e9) : formatted("%.3f ms", seconds * 1e3);
}

}  // namespace

double Runner::Result::median() const {
  std::vector<double> sorted = seconds;
  std::sort(sorted.begin(), sorted.end());
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

Runner::Runner(Cases cases) : cases_(std::move(cases)) {
  for (const Case& test : cases_) {
    benchmark::RegisterBenchmark(test.name.c_str(),
                                 [this, &test](benchmark::State& state) { run(test, state); })
        ->UseRealTime()
        ->Unit(test.metric == Metric::kTime ? benchmark::kNanosecond : benchmark::kMillisecond);
  }
}

void Runner::run(const Case& test, benchmark::State& state) {
  try {
    if (current_ != &test) make_current(test);
    measure(test, state);
  } catch (const std::exception& exception) {
    const auto* error = dynamic_cast<const Error*>(&exception);
    const bool unsupported = error != nullptr && error->status() == ROCD_UNSUPPORTED;
    any_failed_ |= !unsupported;
    results_[test.name].problem =
        unsupported ? "unsupported" : std::string("FAILED: ") + exception.what();
    state.SkipWithError(exception.what());
  }
}

// The first iteration loads, allocates and faults pages in, so it is checked and not timed.
void Runner::make_current(const Case& test) {
  const Case* previous = std::exchange(current_, nullptr);
  workload_.reset();
  workload_ = test.make();
  if (test.own_threads || previous == nullptr || previous->own_threads)
    std::this_thread::sleep_for(kSettlingTime);
  results_[test.name].served_by = workload_->run();
  workload_->check();
  current_ = &test;
}

void Runner::measure(const Case& test, benchmark::State& state) {
  Workload& workload = *workload_;
  const Clock::time_point start = Clock::now();
  for ([[maybe_unused]] auto iteration : state) workload.run();
  const std::chrono::duration<double> elapsed = Clock::now() - start;

  Result& result = results_[test.name];
  result.work = test.metric == Metric::kBytes ? workload.bytes : workload.flops;
  // Entries with fewer iterations were only Google Benchmark's search for the count.
  const auto iterations = static_cast<int64_t>(state.iterations());
  if (std::exchange(result.iterations, iterations) != iterations) result.seconds.clear();
  result.seconds.push_back(elapsed.count() / static_cast<double>(iterations));

  constexpr auto kRate = benchmark::Counter::kIsIterationInvariantRate;
  if (workload.flops > 0) state.counters["FLOP"] = {workload.flops, kRate};
  if (workload.bytes > 0) state.counters["bytes"] = {workload.bytes, kRate};
  state.SetLabel(result.served_by);
}

std::string Runner::comparison(const Case& test) const {
  const auto found = results_.find(test.peer);
  if (found == results_.end() || !found->second.problem.empty()) return "";
  const Result& own = results_.at(test.name);
  const Result& peer = found->second;
  if (test.metric == Metric::kTime)
    return formatted("%+.1f ns on ", (own.median() - peer.median()) * 1e9) + test.peer;
  return formatted("%.2fx ", own.work / own.median() / (peer.work / peer.median())) + test.peer;
}

void Runner::print_table(std::FILE* to) const {
  if (results_.empty()) return;
  constexpr const char* kRow = "%-25s %-12s %12s %16s  %s\n";
  std::fputs("\n", to);
  std::fprintf(to, kRow, "Benchmark", "Served by", "Time", "Rate", "Against its peer");
  for (const Case& test : cases_) {
    const auto found = results_.find(test.name);
    if (found == results_.end()) continue;
    const Result& result = found->second;
    if (!result.problem.empty()) {
      std::fprintf(to, "%-25s %s\n", test.name.c_str(), result.problem.c_str());
      continue;
    }
    const char* unit = test.metric == Metric::kBytes ? "%.1f GB/s   " : "%.1f GFLOP/s";
    const std::string rate =
        result.work > 0 ? formatted(unit, result.work / result.median() / 1e9) : "";
    std::fprintf(to, kRow, test.name.c_str(), result.served_by.c_str(),
                 duration(result.median()).c_str(), rate.c_str(), comparison(test).c_str());
  }
}

}  // namespace rocd::bench
