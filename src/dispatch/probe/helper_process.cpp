#include "dispatch/probe/helper_process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstring>
#include <optional>

#include "loader/files.hpp"
#include "loader/own_location.hpp"
#include "loader/process.hpp"
#include "platform/sysfs.hpp"
#include "support/descriptor.hpp"
#include "support/text.hpp"
#include "support/writing.hpp"

namespace rocd::impl {
namespace {

using Clock = std::chrono::steady_clock;

constexpr const char* kHelperName = "rocm-dispatch-probe";
constexpr int kReply = 3;
constexpr std::size_t kMaxReplyBytes = 1 << 20;
constexpr std::size_t kLastWordsBytes = 400;
constexpr auto kGrace = std::chrono::seconds(10);

struct Pipe {
  Descriptor read, write;

  /// The writing end is kept clear of the numbers that it will be moved to in the helper.
  static Pipe open() {
    int ends[2] = {-1, -1};
    if (pipe2(ends, O_CLOEXEC) != 0) return {};
    Descriptor read(ends[0]);
    const Descriptor low(ends[1]);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    return {std::move(read), Descriptor(fcntl(ends[1], F_DUPFD_CLOEXEC, kReply + 1))};
  }
};

/// The helper inherits none of the host's descriptors, signal settings or terminal.
class SpawnSettings {
 public:
  SpawnSettings(int reply_end, int output_end) {
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(
        &attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    posix_spawn_file_actions_init(&actions);
    error = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0) |
            posix_spawn_file_actions_adddup2(&actions, output_end, STDOUT_FILENO) |
            posix_spawn_file_actions_adddup2(&actions, output_end, STDERR_FILENO) |
            posix_spawn_file_actions_adddup2(&actions, reply_end, kReply);
  }
  ~SpawnSettings() {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  }
  SpawnSettings(const SpawnSettings&) = delete;
  SpawnSettings& operator=(const SpawnSettings&) = delete;

  posix_spawnattr_t attributes;
  posix_spawn_file_actions_t actions;
  int error;
};

/// Leaves no zombie. The host may reap the helper first, or have the kernel do it.
class Child {
 public:
  explicit Child(pid_t id) : id_(id) {}
  ~Child() {
    if (!finishing && waitpid(id_, nullptr, WNOHANG) == 0) kill(id_, SIGKILL);
    while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  bool finishing = false;

 private:
  pid_t id_;
};

std::vector<std::string> command_line(const std::string& helper, int time_limit_seconds,
                                      const std::vector<std::string>& request) {
  std::vector<std::string> words = {helper, std::to_string(time_limit_seconds)};
  const auto process = read_process();
  for (const char* runtime : {"libgcc_s.so.1", "libstdc++.so.6"}) {
    if (const LoadedObject* object = process->bound_to(runtime)) words.push_back(object->path);
  }
  words.push_back(own_path());
  words.emplace_back("--");
  words.insert(words.end(), request.begin(), request.end());
  return words;
}

/// Appends what is there now, keeping the last `limit` bytes. False once the pipe has closed.
bool drain(const Descriptor& pipe, std::string& received, std::size_t limit) {
  char buffer[1024];
  for (int round = 0; round < 64; ++round) {
    const ssize_t count = read(pipe.get(), buffer, sizeof(buffer));
    if (count <= 0) return count < 0 && (errno == EAGAIN || errno == EINTR);
    received.append(buffer, count);
    if (received.size() > limit) received.erase(0, received.size() - limit);
  }
  return true;
}

/// Reads up to the helper's last record. A process that the host forked meanwhile may hold the
/// pipes open for longer.
HelperRun collect(const Descriptor& replies, const Descriptor& output, Clock::time_point deadline) {
  HelperRun run;
  std::string lines;
  pollfd waits[] = {{replies.get(), POLLIN, 0}, {output.get(), POLLIN, 0}};
  for (bool open = true; open && run.end == HelperRun::End::kLost && Clock::now() < deadline;) {
    poll(waits, std::size(waits), 200);
    open = drain(replies, lines, kMaxReplyBytes);
    if (!drain(output, run.last_words, kLastWordsBytes)) waits[1].fd = -1;
    run.records = parse_records(lines);
    if (const Record* end = find_record(run.records, "end", 2)) {
      run.end = (*end)[1] == "exit"     ? HelperRun::End::kExit
                : (*end)[1] == "signal" ? HelperRun::End::kSignal
                                        : HelperRun::End::kTimeout;
      run.code = static_cast<int>(parse_unsigned((*end)[2]).value_or(0));
    }
  }
  std::ranges::replace(run.last_words, '\n', ' ');
  run.last_words = printable(trim(run.last_words));
  return run;
}

}  // namespace

std::string HelperRun::ending() const {
  const std::string how = end == End::kExit ? text("exited with status {}", code)
                          : end == End::kSignal
                              ? text("died of signal {} ({})", code, strsignal(code))
                          : end == End::kTimeout ? "did not finish in time"
                                                 : "gave no answer";
  return last_words.empty() ? how : text("{}: \"{}\"", how, last_words);
}

std::string helper_path() {
  for (const std::string& folder : own_kernel_folders()) {
    std::string path = text("{}/{}", folder, kHelperName);
    if (file_status(path)) return path;
  }
  return "";
}

HelperRun run_helper(const std::vector<std::string>& request, int time_limit_seconds) {
  const std::string helper = helper_path();
  if (helper.empty()) {
    return {.last_words =
                text("{} is missing from {}", kHelperName, join(own_kernel_folders(), " and "))};
  }
  std::vector<std::string> words = command_line(helper, time_limit_seconds, request);
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });

  Pipe replies = Pipe::open();
  Pipe output = Pipe::open();
  int error = replies.write && output.write ? 0 : errno;
  pid_t id = 0;
  if (error == 0) {
    const SpawnSettings settings(replies.write.get(), output.write.get());
    error = settings.error != 0 ? ENOMEM
                                : posix_spawn(&id, helper.c_str(), &settings.actions,
                                              &settings.attributes, arguments.data(), environ);
  }
  if (error != 0) return {.last_words = text("cannot start {}: {}", helper, error_text(error))};

  Child child(id);
  replies.write = Descriptor();
  output.write = Descriptor();
  HelperRun run = collect(replies.read, output.read,
                          Clock::now() + std::chrono::seconds(time_limit_seconds) + kGrace);
  child.finishing = run.end != HelperRun::End::kLost;
  return run;
}

void reply(const Record& record) { static_cast<void>(write_all(kReply, format_record(record))); }

}  // namespace rocd::impl
