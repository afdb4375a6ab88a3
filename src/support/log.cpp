#include "support/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include <cstdio>
#include <mutex>

#include "support/slow_work_mutex.hpp"
#include "support/writing.hpp"

namespace rocd::impl {
namespace {

// spdlog counts levels upwards from trace; the C ABI counts upwards from off.
spdlog::level::level_enum to_spdlog(rocd_log_level level) {
  return static_cast<spdlog::level::level_enum>(ROCD_LOG_TRACE - level);
}

constinit thread_local LogDelay* outermost_delay = nullptr;

void write_to_stderr(std::string_view line) {
  const WriteGuard guard;
  std::fwrite(line.data(), 1, line.size(), stderr);
  std::fflush(stderr);  // Left in a buffer, the line would raise its signal later.
}

class HostSink final : public spdlog::sinks::base_sink<SlowWorkMutex> {
 public:
  void set_callback(rocd_log_fn callback, void* user) {
    const std::lock_guard lock(mutex_);
    callback_ = callback;
    user_ = user;
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    if (callback_ != nullptr) {
      const std::string line(message.payload.data(), message.payload.size());
      callback_(user_, ROCD_LOG_TRACE - static_cast<int>(message.level), line.c_str());
      return;
    }
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    write_to_stderr({line.data(), line.size()});
  }

  void flush_() override {}

  rocd_log_fn callback_ = nullptr;
  void* user_ = nullptr;
};

}  // namespace

struct Log::Backend {
  std::shared_ptr<HostSink> sink = std::make_shared<HostSink>();
  spdlog::logger logger{"rocm-dispatch", sink};
};

Log::Log(rocd_log_level level) : level_(level), backend_(std::make_unique<Backend>()) {
  backend_->logger.set_level(spdlog::level::trace);
  backend_->logger.set_pattern("%n %l: %v");
  backend_->logger.set_error_handler([](const std::string&) {});
}

Log::~Log() = default;

void Log::set_callback(rocd_log_fn callback, void* user) {
  backend_->sink->set_callback(callback, user);
}

void Log::write(rocd_log_level level, std::string_view message) const {
  if (outermost_delay != nullptr) {
    outermost_delay->held_.push_back({this, level, std::string(message)});
    return;
  }
  const Uncancellable uncancellable;
  backend_->logger.log(to_spdlog(level), spdlog::string_view_t(printable(message)));
}

LogDelay::LogDelay() {
  if (outermost_delay == nullptr) outermost_delay = this;
}

LogDelay::~LogDelay() {
  if (outermost_delay != this) return;
  outermost_delay = nullptr;
  try {
    for (const Held& held : held_) held.log->write(held.level, held.message);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): there is nowhere to say so.
  }
}

}  // namespace rocd::impl
