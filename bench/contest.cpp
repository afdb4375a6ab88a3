#include "contest.hpp"

#include <unistd.h>

#include <cmath>
#include <set>
#include <sstream>

namespace rocd::bench {
namespace {

constexpr double kSampleSeconds = 0.04;
constexpr double kSmallSampleSeconds = 0.0005;
// A slower contender sits out some rounds, down to kFewestSamples.
constexpr double kSecondsPerRound = 0.2;
constexpr int kFewestSamples = 3;
// A first call this long has little warm-up in it: it gives the pace, or is the only sample.
constexpr double kLongCall = 1, kVeryLongCall = 6;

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
    contender.samples = 0;
  }
}

void take_sample(Contender& contender) {
  const int64_t calls = contender.calls_per_sample;
  // Others have had the caches since its last turn, and its threads are asleep.
  if (calls > 1) contender.time((calls + 3) / 4);
  contender.seconds.push_back(contender.time(calls) / static_cast<double>(calls));
}

void show_progress(const std::string& text) {
  if (isatty(STDERR_FILENO) != 0) std::fprintf(stderr, "\r\033[K%s", text.c_str());
}

}  // namespace

double Contender::median() const {
  std::vector<double> sorted = seconds;
  std::sort(sorted.begin(), sorted.end());
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

std::vector<std::string> peers_in(const Rival& rival) {
  std::vector<std::string> names;
  std::istringstream text(rival.name.find('/') == std::string::npos ? rival.name : "");
  for (std::string name; std::getline(text, name, '|');) names.push_back(name);
  return names;
}

void Contest::run(const Cases& cases, const std::function<bool(const Case&)>& is_chosen) {
  std::set<std::string> needed;
  for (const Case& test : cases) {
    if (!is_chosen(test)) continue;
    needed.insert({test.name, test.limit});
    for (const Rival& rival : test.rivals) needed.insert(rival.name);
  }
  std::vector<Contender*> order;
  for (const Case& test : cases) {
    if (!needed.contains(test.name)) continue;
    show_progress("Checking " + test.name);
    Entry& entry = entries_.emplace_back(Entry{&test, is_chosen(test)});
    enter(entry);
    order.push_back(&entry.own);
    for (Contender& other : entry.others) order.push_back(&other);
  }

  for (int round = 0; round < rules_.rounds; ++round) {
    show_progress("Round " + std::to_string(round + 1) + " of " + std::to_string(rules_.rounds));
    for (Contender* contender : order) {
      // Spreads a contender's samples evenly over the rounds.
      if (int64_t{round} * contender->samples % rules_.rounds < contender->samples)
        attempt(*contender, [&] { take_sample(*contender); });
    }
    std::reverse(order.begin(), order.end());  // So that none always follows the same one.
  }
  show_progress("");
}

void Contest::enter(Entry& entry) {
  attempt(entry.own, [&] { entry.workload = entry.test->make(); });
  Workload* workload = entry.workload.get();
  if (workload == nullptr) return;
  auto* operation = dynamic_cast<Operation*>(workload);
  if (operation == nullptr) {
    entry.own.time = [workload](int64_t calls) { return workload->time(calls); };
    attempt(entry.own, [&] {
      entry.own.name = workload->run();
      plan_samples(entry.own, 0);
    });
    return;
  }

  const char* forced = rules_.provider.empty() ? nullptr : rules_.provider.c_str();
  attempt(entry.own, [&] { enter_provider(entry.own, *operation, forced); });
  if (!entry.chosen) return;
  for (const std::string& provider : rules_.providers) {
    if (provider == entry.own.name) continue;
    Contender& other = entry.others.emplace_back(Contender{provider});
    attempt(other, [&] { enter_provider(other, *operation, provider.c_str()); });
    if (!other.note.empty() && !other.failed) entry.others.pop_back();
  }
  if (rules_.python.empty()) return;
  for (const Rival& rival : entry.test->rivals) {
    for (const std::string& name : peers_in(rival)) {
      Contender& other = entry.others.emplace_back(Contender{name});
      attempt(other, [&] { enter_peer(other, *operation, entry.test->name); });
    }
  }
}

void Contest::enter_provider(Contender& contender, Operation& operation,
                             const char* provider) const {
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
  const double first_call = contender.time(1);
  for (const Array* output : operation.job().outputs) output->download();
  operation.check(contender.name);
  plan_samples(contender, first_call);
}

void Contest::enter_peer(Contender& contender, Operation& operation, const std::string& name) {
  const std::size_t space = contender.name.find(' ');
  const std::string variant = space == name.npos ? "default" : contender.name.substr(space + 1);
  const std::string id = name + "/" + variant;
  Peer& process = peer(contender.name.substr(0, space));
  contender.time = [&process, id](int64_t calls) { return process.time(id, calls); };
  operation.reset();
  const double first_call = process.load(id, variant, operation.job());
  operation.check(contender.name);
  plan_samples(contender, first_call);
}

void Contest::plan_samples(Contender& contender, double first_call) const {
  if (first_call > kVeryLongCall) {
    contender.seconds = {first_call};
    return;
  }
  const double sample = target_.small ? kSmallSampleSeconds : kSampleSeconds;
  constexpr int64_t kMostCalls = 1 << 24;  // Ends the search even if a clock stands still.
  int64_t calls = 1;
  double seconds = first_call > kLongCall ? first_call : contender.time(calls);
  while (seconds < sample / 8 && calls < kMostCalls) seconds = contender.time(calls *= 4);
  const double wanted = std::round(sample / seconds * static_cast<double>(calls));
  contender.calls_per_sample = static_cast<int64_t>(std::clamp<double>(wanted, 1, kMostCalls));
  const double affordable = rules_.rounds * kSecondsPerRound / seconds;
  contender.samples = static_cast<int>(
      std::clamp<double>(affordable, std::min(kFewestSamples, rules_.rounds), rules_.rounds));
}

Peer& Contest::peer(const std::string& name) {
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

const Entry* Contest::find(const std::string& name) const {
  const auto found = std::ranges::find_if(entries_, [&](auto& e) { return e.test->name == name; });
  return found == entries_.end() ? nullptr : &*found;
}

bool Contest::any_failed() const {
  return std::ranges::any_of(entries_, [](const Entry& entry) {
    return entry.own.failed || std::ranges::any_of(entry.others, &Contender::failed);
  });
}

}  // namespace rocd::bench
