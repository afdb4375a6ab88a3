#pragma once

#include <rocm_dispatch/rocm_dispatch.h>

#include <memory>
#include <string_view>

#include "support/text.hpp"

namespace rocd::impl {

/// A context's private spdlog logger. It writes to the host's callback, else to standard error.
class Log {
 public:
  explicit Log(rocd_log_level level);
  ~Log();

  void set_callback(rocd_log_fn callback, void* user);

  [[nodiscard]] bool enabled(rocd_log_level level) const { return level <= level_; }

  template <class... Args>
  void operator()(rocd_log_level level, fmt::format_string<const Args&...> message,
                  const Args&... args) const {
    if (enabled(level)) write(level, format_erased(message, fmt::make_format_args(args...)));
  }

 private:
  friend class LogDelay;
  struct Backend;

  void write(rocd_log_level level, std::string_view message) const;

  rocd_log_level level_;
  std::unique_ptr<Backend> backend_;
};

/// Holds back this thread's messages until the outermost delay ends. Their logs must outlive it.
class LogDelay {
 public:
  LogDelay();
  ~LogDelay();
  LogDelay(const LogDelay&) = delete;
  LogDelay& operator=(const LogDelay&) = delete;

 private:
  friend class Log;
  struct Held {
    const Log* log;
    rocd_log_level level;
    std::string message;
  };

  std::vector<Held> held_;
};

}  // namespace rocd::impl
