#include "comparison.hpp"

#include <benchmark/benchmark.h>
#include <unistd.h>

#include <set>
#include <utility>

namespace rocd::bench {
namespace {

constexpr int kSlowRepetitions = 3;

// Turns what `action` throws into the contender's note.
void attempt(Contender& contender, const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& exception) {
    const auto* error = dynamic_cast<const Error*>(&exception);
    const bool unsupported = error != nullptr && error->status() == ROCD_UNSUPPORTED;
    contender.failed = !unsupported && dynamic_cast<const Unavailable*>(&exception) == nullptr;
    contender.note = unsupported ? "unsupported" : exception.what();
    if (contender.failed) contender.note.insert(0, "FAILED: ");
    contender.seconds.clear();
  }
}

void enter_once(Contender& contender) {
  if (contender.enter) attempt(contender, std::exchange(contender.enter, nullptr));
}

void enter_provider(Contender& contender, Operation& operation, const char* provider) {
  operation.use(provider);
  const rocd_plan plan = operation.prepare();
  contender.name = plan.provider;
  contender.is_provider = true;
  contender.workspace_bytes = plan.workspace_bytes;
  // Pinned, so that a failed launch cannot move on to another provider under this one's name.
  contender.time = [&operation, pinned = plan.provider](int64_t calls) {
    operation.use(pinned);
    return operation.time(calls);
  };
  operation.reset();
  contender.time(1);
  for (const Array* output : operation.job().outputs) output->download();
  operation.check(contender.name);
}

// The contender times a whole batch of calls itself: on a GPU's clock, or in a peer's process.
void take_turn(benchmark::State& state, const Entry& entry, Contender& contender) {
  const auto calls = static_cast<int64_t>(state.max_iterations);
  const auto step = [&](const std::function<void()>& action) {
    if (contender.note.empty()) attempt(contender, action);
  };
  enter_once(contender);
  // Others have had the caches since its last turn, and its threads are asleep.
  if (calls > 1) step([&] { contender.time((calls + 3) / 4); });
  while (state.KeepRunningBatch(calls)) {
    step([&] { state.SetIterationTime(contender.time(calls)); });
  }
  if (!contender.note.empty()) return state.SkipWithError(contender.note.c_str());
  const Workload& work = *entry.workload;
  state.SetLabel(contender.name);
  if (work.flops > 0) {
    state.counters["flops"] = {work.flops, benchmark::Counter::kIsIterationInvariantRate};
  }
  if (work.bytes > 0) state.SetBytesProcessed(calls * static_cast<int64_t>(work.bytes));
  if (contender.is_provider) {
    state.counters["workspace_bytes"] = static_cast<double>(contender.workspace_bytes);
  }
  for (const auto& [name, count] : work.counts) state.counters[name] = count;
}

class Collector final : public benchmark::BenchmarkReporter {
 public:
  explicit Collector(const std::map<std::string, Contender*>& contenders)
      : contenders_(contenders) {}

  bool ReportContext(const Context& /*context*/) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      Contender& contender = *contenders_.at(run.run_name.function_name);
      if (!contender.note.empty()) continue;
      // A flag may hold back all but the aggregates.
      if (run.run_type == Run::RT_Iteration) {
        contender.calls_per_sample = static_cast<int64_t>(run.iterations);
      } else if (run.aggregate_name != "median" || !contender.seconds.empty()) {
        continue;
      }
      contender.seconds.push_back(run.real_accumulated_time / static_cast<double>(run.iterations));
    }
  }

 private:
  const std::map<std::string, Contender*>& contenders_;
};

void show_progress(const std::string& text) {
  if (isatty(STDERR_FILENO) != 0) std::fprintf(stderr, "%s\033[K\r", text.c_str());
}

}  // namespace

double Contender::median() const {
  std::vector<double> sorted = seconds;
  std::sort(sorted.begin(), sorted.end());
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

std::vector<std::string> peers_in(const Rival& rival) {
  if (rival.name.find('/') != std::string::npos) return {};
  return impl::split(rival.name, '|');
}

std::vector<std::string> peers_of(const Case& test) {
  std::vector<std::string> names;
  for (const Rival& rival : test.rivals)
    std::ranges::copy(peers_in(rival), std::back_inserter(names));
  return names;
}

void Comparison::add(const Cases& cases, const std::function<bool(const Case&)>& is_chosen) {
  std::set<std::string> needed;
  for (const Case& test : cases) {
    if (!is_chosen(test)) continue;
    needed.insert({test.name, test.limit});
    for (const Rival& rival : test.rivals) needed.insert(rival.name);
  }
  for (const Case& test : cases) {
    if (!needed.contains(test.name)) continue;
    Entry& entry = entries_.emplace_back(Entry{&test, is_chosen(test)});
    add(entry, entry.own, test.is_slow, [this, &entry] { enter_own(entry); });
    if (entry.chosen) add_rivals(entry);
  }
}

void Comparison::add(Entry& entry, Contender& contender, bool is_slow,
                     std::function<void()> enter) {
  const std::string name = entry.test->name + (contender.name.empty() ? "" : "@" + contender.name);
  contender.enter = std::move(enter);
  by_benchmark_[name] = &contender;
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the registry owns it.
  auto* registered = benchmark::RegisterBenchmark(name.c_str(), [&, name](benchmark::State& state) {
    show_progress(name);
    take_turn(state, entry, contender);
    show_progress("");
  });
  registered->UseManualTime();
  if (is_slow && !target_.small && rules_.rounds > kSlowRepetitions) {
    registered->Repetitions(kSlowRepetitions);
  }
}

void Comparison::add_rivals(Entry& entry) {
  const bool is_operation =
      !entry.test->name.starts_with("dispatch/") && !entry.test->name.starts_with("limit/");
  for (const std::string& provider : is_operation ? rules_.providers : std::vector<std::string>()) {
    Contender& other = entry.others.emplace_back(Contender{.name = provider, .is_provider = true});
    add(entry, other, entry.test->is_slow, [this, &entry, &other, provider] {
      Operation& operation = operation_of(entry);
      if (provider == entry.own.name) throw Unavailable("it is the library's own choice");
      enter_provider(other, operation, provider.c_str());
    });
  }
  if (rules_.python.empty()) return;
  for (const Rival& rival : entry.test->rivals) {
    for (const std::string& name : peers_in(rival)) {
      Contender& other = entry.others.emplace_back(Contender{name});
      add(entry, other, rival.is_slow,
          [this, &entry, &other] { enter_peer(other, operation_of(entry), entry.test->name); });
    }
  }
}

std::size_t Comparison::collect() {
  Collector collector(by_benchmark_);
  return benchmark::RunSpecifiedBenchmarks(&collector);
}

Operation& Comparison::operation_of(Entry& entry) {
  enter_once(entry.own);
  if (entry.workload == nullptr) throw Unavailable(entry.own.note);
  return dynamic_cast<Operation&>(*entry.workload);
}

void Comparison::enter_own(Entry& entry) {
  entry.workload = entry.test->make();
  Workload* workload = entry.workload.get();
  if (auto* operation = dynamic_cast<Operation*>(workload)) {
    const char* forced = rules_.provider.empty() ? nullptr : rules_.provider.c_str();
    return enter_provider(entry.own, *operation, forced);
  }
  entry.own.time = [workload](int64_t calls) { return workload->time(calls); };
  entry.own.name = workload->run();
}

void Comparison::enter_peer(Contender& contender, Operation& operation, const std::string& name) {
  const std::size_t space = contender.name.find(' ');
  const std::string variant = space == name.npos ? "default" : contender.name.substr(space + 1);
  const std::string id = name + "/" + variant;
  Peer& process = peer(contender.name.substr(0, space));
  contender.time = [&process, id](int64_t calls) { return process.time(id, calls); };
  operation.reset();
  process.load(id, variant, operation.job());
  operation.check(contender.name);
}

Peer& Comparison::peer(const std::string& name) {
  if (!peer_notes_.contains(name)) {
    try {
      const Peer& started = peers_.try_emplace(name, rules_.python, name, target_).first->second;
      peer_notes_[name] = started.description();
    } catch (const Unavailable& reason) {
      peer_notes_[name] = std::string("missing: ") + reason.what();
    }
  }
  if (!peers_.contains(name)) throw Unavailable("missing");
  return peers_.at(name);
}

const Entry* Comparison::find(const std::string& name) const {
  const auto found = std::ranges::find_if(entries_, [&](auto& e) { return e.test->name == name; });
  return found == entries_.end() ? nullptr : &*found;
}

bool Comparison::any_failed() const {
  return std::ranges::any_of(entries_, [](const Entry& entry) {
    return entry.own.failed || std::ranges::any_of(entry.others, &Contender::failed);
  });
}

}  // namespace rocd::bench
