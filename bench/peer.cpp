#include "peer.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <system_error>

#include "support/writing.hpp"

namespace rocd::bench {
namespace {

constexpr const char* kEnded = "its Python process did not start, or ended";

// Such as " bf16:16x4096".
std::string describe(const std::vector<const Array*>& arrays) {
  std::string text;
  for (const Array* array : arrays) {
    text += std::string(" ") + array->type().name;
    for (int32_t d = 0; d < array->shape().size(); ++d)
      text += (d == 0 ? ":" : "x") + std::to_string(array->shape()[d]);
  }
  return text;
}

}  // namespace

Peer::Peer(const std::string& python, const std::string& name, const Target& target) {
  const std::string threads = std::to_string(target.cpu_threads);
  const std::string script = bench_file("serve.py");
  const char* command[] = {python.c_str(),  "-B",
                           script.c_str(),  name.c_str(),
                           threads.c_str(), target.avx2 ? "avx2" : "native",
                           nullptr};
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    throw std::system_error(errno, std::generic_category(), "socketpair");
  process_ = fork();
  if (process_ < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (process_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // A stopped process would never notice that we had gone.
    dup2(ends[1], STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);  // What a peer prints stays out of the table.
    execvp(command[0], const_cast<char* const*>(command));
    _exit(127);
  }
  close(ends[1]);
  socket_ = ends[0];
  try {
    description_ = ask("start");
  } catch (const Unavailable&) {
    end();
    throw;
  }
}

Peer::~Peer() { end(); }

void Peer::end() const {
  close(socket_);
  kill(process_, SIGKILL);
  waitpid(process_, nullptr, 0);
}

void Peer::load(const std::string& id, const std::string& variant, const Operation::Job& job) {
  const std::string arrays = describe(job.inputs) + " ->" + describe(job.outputs);
  ask("load " + id + " " + job.kind + " " + variant + arrays, job);
}

double Peer::time(const std::string& id, int64_t calls) {
  return std::stod(ask("time " + id + " " + std::to_string(calls)));
}

// A line and the inputs go out. Back come "ok ANSWER" and the outputs, or "no REASON".
std::string Peer::ask(const std::string& request, const Operation::Job& job) {
  kill(process_, SIGCONT);
  send(request + "\n");
  for (const Array* input : job.inputs) send({input->host<char>(), input->bytes()});

  std::string line;
  for (char next = 0; receive(&next, 1), next != '\n';) line += next;
  const bool ok = line.starts_with("ok ");
  for (const Array* output : job.outputs) {
    if (ok) receive(output->host<char>(), output->bytes());
  }

  kill(process_, SIGSTOP);
  siginfo_t state;
  waitid(P_PID, process_, &state, WSTOPPED | WEXITED | WNOWAIT);
  if (!ok) throw Unavailable(line.substr(3));
  return line.substr(3);
}

void Peer::send(std::string_view bytes) const {
  if (impl::write_all(socket_, bytes) != 0) throw Unavailable(kEnded);
}

void Peer::receive(char* data, std::size_t bytes) const {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count = recv(socket_, data + done, bytes - done, 0);
    if (count <= 0) throw Unavailable(kEnded);
    done += count;
  }
}

}  // namespace rocd::bench
