// Checks every contender for every case, then times them all in turn, round after round.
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

  std::function<double(int64_t calls)> time;
  int64_t calls_per_sample = 1;
  int samples = 0;

  double median() const;
};

struct Entry {
  const Case* test;
  bool chosen;  // Otherwise it runs only because a chosen case refers to it.
  std::unique_ptr<Workload> workload;
  Contender own;
  std::list<Contender> others;
};

class Contest {
 public:
  Contest(const Target& target, Rules rules) : target_(target), rules_(std::move(rules)) {}

  // The cases must outlive this.
  void run(const Cases& cases, const std::function<bool(const Case&)>& is_chosen);

  const std::list<Entry>& entries() const { return entries_; }
  const Entry* find(const std::string& name) const;
  // For each peer that was asked for: its description, or why it is missing.
  const std::map<std::string, std::string>& peer_notes() const { return peer_notes_; }
  bool any_failed() const;

 private:
  void enter(Entry& entry);
  void enter_provider(Contender& contender, Operation& operation, const char* provider) const;
  void enter_peer(Contender& contender, Operation& operation, const std::string& name);
  void plan_samples(Contender& contender, double first_call) const;
  Peer& peer(const std::string& name);

  const Target& target_;
  Rules rules_;
  std::map<std::string, Peer> peers_;
  std::map<std::string, std::string> peer_notes_;
  std::list<Entry> entries_;
};

// The peers that a rival names. None if it is a case, whose name has a slash.
std::vector<std::string> peers_in(const Rival& rival);

}  // namespace rocd::bench
