// Gives Google Benchmark a benchmark for each contender at each case, and keeps their samples.
#pragma once

#include <list>
#include <map>

#include "peer.hpp"

namespace rocd::bench {

struct Rules {
  int rounds = 15;
  std::string provider;                // The only one that may serve, if given.
  std::vector<std::string> providers;  // Each is compared with the library's choice.
  std::string python;                  // For the peers. Empty: no peer takes part.
};

// A provider or a peer, at one case.
struct Contender {
  std::string name;
  std::string note;     // Why there is no measurement.
  bool failed = false;  // It erred or gave a wrong result, as opposed to not taking part.
  bool is_provider = false;
  uint64_t workspace_bytes = 0;
  std::vector<double> seconds;  // Per call, for each sample.
  int64_t calls_per_sample = 1;

  std::function<void()> enter;  // Sets it up and checks its result, before its first turn.
  std::function<double(int64_t calls)> time;

  double median() const;
  // False if it was filtered out, or is one more provider with nothing to show.
  bool takes_part() const { return !enter && (!is_provider || failed || note.empty()); }
};

struct Entry {
  const Case* test;
  bool chosen;  // Otherwise it runs only because a chosen case refers to it.
  std::unique_ptr<Workload> workload;
  Contender own;
  std::list<Contender> others;
};

class Comparison {
 public:
  Comparison(const Target& target, Rules rules) : target_(target), rules_(std::move(rules)) {}

  // Registers CASE for the library's choice, and CASE@NAME for others. The cases must outlive this.
  void add(const Cases& cases, const std::function<bool(const Case&)>& is_chosen);

  // Runs the benchmarks, and keeps their samples instead of showing them. Returns how many matched.
  std::size_t collect();

  const std::list<Entry>& entries() const { return entries_; }
  const Entry* find(const std::string& name) const;
  // For each peer that was asked for: its description, or why it is missing.
  const std::map<std::string, std::string>& peer_notes() const { return peer_notes_; }
  bool any_failed() const;

 private:
  void add(Entry& entry, Contender& contender, bool is_slow, std::function<void()> enter);
  void add_rivals(Entry& entry);
  Operation& operation_of(Entry& entry);
  void enter_own(Entry& entry);
  void enter_peer(Contender& contender, Operation& operation, const std::string& name);
  Peer& peer(const std::string& name);

  const Target& target_;
  Rules rules_;
  std::map<std::string, Peer> peers_;
  std::map<std::string, std::string> peer_notes_;
  std::list<Entry> entries_;
  std::map<std::string, Contender*> by_benchmark_;
};

// The peers that a rival names. None if it is a case, whose name has a slash.
std::vector<std::string> peers_in(const Rival& rival);
std::vector<std::string> peers_of(const Case& test);

}  // namespace rocd::bench
