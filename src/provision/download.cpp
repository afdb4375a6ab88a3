#include "provision/download.hpp"

#define CURL_DISABLE_DEPRECATION
#include <curl/curl.h>
#include <dlfcn.h>
#include <fcntl.h>

#include <exception>
#include <memory>
#include <thread>

#include "provision/console.hpp"
#include "provision/disk.hpp"
#include "provision/sha256.hpp"

namespace rocd::impl::provision {
namespace {

/// The curl_easy_* functions of the system's libcurl. A copy of our own would miss its security
/// updates, and would look for certificates where the build machine keeps them.
struct Libcurl {
  decltype(&curl_easy_init) init;
  decltype(&curl_easy_cleanup) cleanup;
  decltype(&curl_easy_setopt) setopt;
  decltype(&curl_easy_perform) perform;
  decltype(&curl_easy_getinfo) getinfo;
  decltype(&curl_easy_strerror) strerror;
};

void* open_libcurl() {
  std::string problems;
  for (const char* name : {"libcurl.so.4", "libcurl-gnutls.so.4"}) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
    problems += text("; {}", dlerror());  // NOLINT(concurrency-mt-unsafe): per thread in glibc.
  }
  give_up("fetching needs libcurl, so install the package curl{}", problems);
}

Libcurl bind_libcurl(void* library) {
  const auto bind = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (function == nullptr) give_up("this system's libcurl lacks {}", name);
  };
  Libcurl curl{};
  bind(curl.init, "curl_easy_init");
  bind(curl.cleanup, "curl_easy_cleanup");
  bind(curl.setopt, "curl_easy_setopt");
  bind(curl.perform, "curl_easy_perform");
  bind(curl.getinfo, "curl_easy_getinfo");
  bind(curl.strerror, "curl_easy_strerror");
  return curl;
}

enum class Next { kDone, kRetry, kStartOver, kStop };

struct Attempt {
  Next next;
  std::string problem;
};

Next next_after(CURLcode code, long http_status) {
  switch (code) {
    case CURLE_OK:
      return Next::kDone;
    case CURLE_RANGE_ERROR:
    case CURLE_BAD_DOWNLOAD_RESUME:
      return Next::kStartOver;
    case CURLE_HTTP_RETURNED_ERROR:
      if (http_status == 416) return Next::kStartOver;
      return http_status >= 500 || http_status == 408 || http_status == 429 ? Next::kRetry
                                                                            : Next::kStop;
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_CONNECT:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_PARTIAL_FILE:
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
      return Next::kRetry;
    default:
      return Next::kStop;
  }
}

std::string certificate_file(const NetworkOptions& options) {
  std::string file = options.ca_file;
  for (const char* name : {"CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (file.empty()) file = environment_variable(name).value_or("");
  }
  return file;
}

/// One request, for whatever `file` still lacks.
class Transfer {
 public:
  Transfer(const std::string& url, const File& file, uint64_t max_bytes)
      : url_(url), file_(file), max_bytes_(max_bytes) {
    if (!handle_) give_up("libcurl cannot start");
  }

  Attempt run(const NetworkOptions& options) {
    configure(options);
    const CURLcode code = curl_.perform(handle_.get());
    end_progress();
    if (failure_) std::rethrow_exception(failure_);
    long status = 0;
    curl_.getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &status);
    std::string problem = message_[0] != '\0' ? message_ : curl_.strerror(code);
    if (code == CURLE_HTTP_RETURNED_ERROR) problem = text("the server answered HTTP {}", status);
    if (code == CURLE_PEER_FAILED_VERIFICATION) problem += "; --cacert names an authority to trust";
    return {next_after(code, status), problem};
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    const CURLcode code = curl_.setopt(handle_.get(), option, value);
    if (code != CURLE_OK) give_up("cannot download {}: {}", url_, curl_.strerror(code));
  }

  void configure(const NetworkOptions& options) {
    set(CURLOPT_URL, url_.c_str());
    set(CURLOPT_USERAGENT, "rocm-dispatch");
    set(CURLOPT_ERRORBUFFER, static_cast<char*>(message_));
    set(CURLOPT_WRITEFUNCTION, &Transfer::on_bytes);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_RESUME_FROM_LARGE, static_cast<curl_off_t>(start_));
    set(CURLOPT_FAILONERROR, 1L);
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, 10L);
    const bool secure = url_.starts_with("https:");
    // Its successor needs libcurl 7.85.
    set(CURLOPT_REDIR_PROTOCOLS, long{CURLPROTO_HTTPS | (secure ? 0 : CURLPROTO_HTTP)});
    set(CURLOPT_NETRC, long{CURL_NETRC_OPTIONAL});
    set(CURLOPT_CONNECTTIMEOUT, long{options.timeout_seconds});
    set(CURLOPT_LOW_SPEED_TIME, long{options.timeout_seconds});
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    if (!options.proxy.empty()) set(CURLOPT_PROXY, options.proxy.c_str());
    if (const std::string file = certificate_file(options); !file.empty()) {
      set(CURLOPT_CAINFO, file.c_str());
    }
  }

  void append(std::string_view bytes) {
    curl_off_t length = -1;
    curl_.getinfo(handle_.get(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    const uint64_t total = length < 0 ? 0 : start_ + length;
    size_ += bytes.size();
    if (std::max(size_, total) > max_bytes_) {
      give_up("{} is larger than the limit of {}; see --max-size", url_, size_text(max_bytes_));
    }
    file_.write(bytes);
    show_progress(label_, size_, total);
  }

  static std::size_t on_bytes(char* bytes, std::size_t /*one*/, std::size_t count, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      transfer.append({bytes, count});
      return count;
    } catch (...) {
      transfer.failure_ = std::current_exception();
      return 0;
    }
  }

  const std::string& url_;
  const File& file_;
  const uint64_t max_bytes_;
  const std::string label_ = url_file_name(url_);
  const uint64_t start_ = file_.size();
  uint64_t size_ = start_;
  std::exception_ptr failure_;
  char message_[CURL_ERROR_SIZE] = {};
  const Libcurl curl_ = bind_libcurl(open_libcurl());
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{curl_.init(), curl_.cleanup};
};

}  // namespace

std::string address_of(const Archive& archive, const NetworkOptions& options) {
  if (options.mirror.empty()) return archive.url;
  return options.mirror + (options.mirror.ends_with('/') ? "" : "/") + url_file_name(archive.url);
}

std::string download(Archive& archive, const std::string& folder, uint64_t max_bytes,
                     const NetworkOptions& options) {
  const bool pinned = !archive.sha256.empty();
  const std::string url = address_of(archive, options);
  std::string path = text("{}/{}", folder, pinned ? archive.sha256 : sha256_of(url));
  const File file(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW);
  if (sha256_of_file(path) == archive.sha256) return path;
  const bool is_local = url.starts_with("file://");
  if (options.offline && !is_local) {
    give_up("{} is needed, but --offline forbids downloading it; --mirror can name a local folder",
            url);
  }

  say(text("{} {}", is_local ? "reading" : "downloading", url));
  uint64_t furthest = file.size();
  for (int failures = 0;;) {
    // Without a hash, nothing would show that two halves came from different files.
    if (!pinned) file.truncate();
    const bool resumed = file.size() != 0;
    const auto [next, problem] = Transfer(url, file, max_bytes).run(options);
    const std::string actual = next == Next::kDone ? sha256_of_file(path) : "";
    if (next == Next::kDone && (!pinned || actual == archive.sha256)) {
      archive.sha256 = actual;
      return path;
    }
    if (resumed && (next == Next::kDone || next == Next::kStartOver)) {
      file.truncate();
    } else if (next == Next::kDone) {
      file.truncate();
      give_up("wrong checksum: {} has SHA-256 {}, but {} is pinned", url, actual, archive.sha256);
    } else if (next != Next::kRetry) {
      give_up("cannot download {}: {}", url, problem);
    } else if (pinned && file.size() > furthest) {
      furthest = file.size();
      failures = 0;
      say(text("{}; resuming after {}", problem, size_text(furthest)));
    } else if (++failures > options.retries) {
      give_up("cannot download {}, after {} retries: {}", url, options.retries, problem);
    } else {
      say(text("{}; retry {} of {}", problem, failures, options.retries));
      // Doubles from a quarter of a second to about half a minute.
      std::this_thread::sleep_for(std::chrono::milliseconds(125 << std::min(failures, 8)));
    }
  }
}

}  // namespace rocd::impl::provision
