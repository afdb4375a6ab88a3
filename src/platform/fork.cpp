#include "platform/fork.hpp"

#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <memory>

#include "platform/sysfs.hpp"
#include "support/text.hpp"

namespace rocd::impl {
namespace {

std::atomic<uint64_t> forks = 0;
std::atomic<bool> registered = false;

void count_fork() { forks.fetch_add(1, std::memory_order_relaxed); }

bool forked_without_exec() {
  constexpr uint64_t kForkNoExec = 0x40;  // PF_FORKNOEXEC, in the seventh field after the name.
  const std::string status = read_small_file("/proc/self/stat").content;
  const std::vector<std::string> fields = split(status.substr(status.rfind(')') + 1), ' ');
  return fields.size() > 7 && (parse_unsigned(fields[7]).value_or(0) & kForkNoExec) != 0;
}

bool has_open(const struct stat& file) {
  return std::ranges::any_of(directory_entries("/proc/self/fd"), [&](const std::string& number) {
    struct stat other = {};
    return stat(("/proc/self/fd/" + number).c_str(), &other) == 0 && other.st_dev == file.st_dev &&
           other.st_ino == file.st_ino;
  });
}

/// True if in doubt.
bool has_mapped_driver() {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> maps(std::fopen("/proc/self/maps", "re"),
                                                             std::fclose);
  char line[1024];
  while (maps && std::fgets(line, sizeof(line), maps.get()) != nullptr) {
    if (std::string_view(line).find("/dev/kfd") != std::string_view::npos) return true;
  }
  return !maps || std::ferror(maps.get()) != 0;
}

}  // namespace

bool inherited_gpu_runtime(const std::string& sysroot) {
  // A child keeps the driver's descriptor, but not its mappings, nor its entry in sysfs.
  struct stat driver = {};
  return forked_without_exec() && stat((sysroot + "/dev/kfd").c_str(), &driver) == 0 &&
         has_open(driver) && !has_mapped_driver() &&
         access(text("{}/sys/class/kfd/kfd/proc/{}", sysroot, getpid()).c_str(), F_OK) != 0;
}

uint64_t fork_generation() {
  // A lock here could be held across a fork. Racing threads may each register, which is harmless.
  if (!registered.load(std::memory_order_acquire) &&
      pthread_atfork(nullptr, nullptr, count_fork) == 0) {
    registered.store(true, std::memory_order_release);
  }
  return forks.load(std::memory_order_relaxed);
}

}  // namespace rocd::impl
