// Another library, in a process of its own that runs peers/serve.py.
//
// The process is stopped except while it answers, so its idle threads never spin on cores that
// another contender is being timed on. It times itself, so the messages cost it nothing.
#pragma once

#include <sys/types.h>

#include "operation.hpp"

namespace rocd::bench {

// Every function throws Unavailable if the peer is missing, refuses the work or dies.
class Peer {
 public:
  Peer(const std::string& python, const std::string& name, const Target& target);
  ~Peer();
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;

  // Its version, instruction set and threads.
  const std::string& description() const { return description_; }

  // Hands over the inputs, has the job done once, and fetches the outputs.
  void load(const std::string& id, const std::string& variant, const Operation::Job& job);
  double time(const std::string& id, int64_t calls);

 private:
  std::string ask(const std::string& request, const Operation::Job& job = {});
  void send(std::string_view bytes) const;
  void receive(char* data, std::size_t bytes) const;
  void end() const;

  pid_t process_;
  int socket_;
  std::string description_;
};

}  // namespace rocd::bench
