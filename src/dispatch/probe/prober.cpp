#include "dispatch/probe/prober.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <csignal>

#include "dispatch/probe/helper_process.hpp"
#include "loader/files.hpp"
#include "loader/own_location.hpp"
#include "support/hash.hpp"

namespace rocd::impl {
namespace {

/// Long enough for whoever holds the lock to time out and record it.
constexpr int kExtraWaitSeconds = 15;

constexpr const char* kHowToRetry =
    ". This verdict is kept for a day; rocm-dispatch check tests it again";

/// What else decides whether a library works: its own variables, and room to map its buffers.
std::string conditions() {
  // Those of every provider, since one vendor's library may call another's.
  std::vector<std::string> prefixes = {"HSA_", "LD_PRELOAD="};
  for (const Provider* provider : providers()) {
    if (provider->variables == nullptr) continue;
    for (std::string& prefix : split(provider->variables, ' '))
      prefixes.push_back(std::move(prefix));
  }
  std::vector<std::string> found;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const auto leads = [&](const std::string& prefix) {
      return std::string_view(*entry).starts_with(prefix);
    };
    if (std::ranges::any_of(prefixes, leads)) found.emplace_back(*entry);
  }
  std::ranges::sort(found);
  rlimit address_space{};
  getrlimit(RLIMIT_AS, &address_space);
  return text("{} {}", join(found), address_space.rlim_cur);
}

[[noreturn]] void inconclusive(const std::string& cause) {
  throw Declined({"probe_inconclusive", "it could not be tested in a child process: " + cause,
                  helper_path().empty()
                      ? "Reinstall rocm_dispatch, or set ROCM_DISPATCH_PROBE=off to use it untested"
                      : "The next process will try again; ROCM_DISPATCH_PROBE=off skips the test"});
}

/// Sent by a person, a job scheduler or the kernel's out-of-memory killer, and not by a bug.
bool came_from_outside(int signal) {
  return signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP ||
         signal == SIGQUIT;
}

}  // namespace

Reason kernel_failure(const TestedKernel& kernel, const Reason& found) {
  return {found.code, text("the kernel {} is not used, because {}", kernel.name(), found.message),
          found.code == "probe_timeout"
              ? found.fix
              : "Report it, with a file from rocm-dispatch doctor --snapshot"};
}

std::vector<std::string> Prober::files_of(const FoundFile& file) {
  const LoadPlan plan = loader_.plan(file);
  if (plan.rejection) throw Declined(*plan.rejection);
  std::vector<std::string> paths;
  paths.reserve(plan.files.size());
  for (const FoundFile& member : plan.files) paths.push_back(member.path);
  return paths;
}

std::vector<std::string> Prober::runtime_files() {
  const HipChoice choice = loader_.choose_hip();
  if (choice.problem) throw Declined(*choice.problem);
  return files_of(*choice.file);
}

Prober::Job Prober::describe(const Candidate& candidate, const Device& device, Probed part) {
  ProbeRequest request{.sysroot = settings_.sysroot,
                       .provider = candidate.provider,
                       .op = part.op,
                       .kernel = part.kernel != nullptr ? part.name() : "",
                       .pci_address = device.gpu ? device.gpu->pci_address : "",
                       .target = device.gpu ? device.gpu->target.str() : device.arch};
  if (device.gpu) request.runtime = runtime_files();
  const bool is_library = part.kernel == nullptr && candidate.file.elf != nullptr;
  request.library = is_library ? files_of(candidate.file) : std::vector{candidate.file.path};

  // This library counts too: a newer one may call the vendor differently. Resolving links makes the
  // key the same whichever name a file was loaded by.
  std::vector<std::string> files = {own_path()};
  for (const auto& more : {request.runtime, request.library, candidate.companions}) {
    files.insert(files.end(), more.begin(), more.end());
  }
  for (std::string& path : files) path = real_path(path);
  std::ranges::sort(files);
  files.erase(std::unique(files.begin(), files.end()), files.end());
  const std::string hardware = device.gpu ? device.gpu->physical_arch : device.cpu.name;
  return {
      stable_hash(text("{} {} {} {} {} {} {}", candidate.provider, candidate.file.path, part.name(),
                       request.target, hardware, conditions(), fingerprint(files))),
      std::move(request)};
}

std::optional<ProbeVerdict> Prober::cached(uint64_t key) const {
  std::optional<ProbeVerdict> verdict = cache_.read(key);
  const bool deserves_more_time = verdict && verdict->time_limit_seconds != 0 &&
                                  verdict->time_limit_seconds < settings_.probe_timeout;
  if (deserves_more_time || (verdict && verdict->failure && retries_failures_)) return std::nullopt;
  return verdict;
}

std::optional<ProbeVerdict> Prober::recall(const Candidate& candidate, const Device& device,
                                           Probed part) {
  if (!is_on() || !cache_.exists()) return std::nullopt;
  try {
    return cached(describe(candidate, device, part).key);
  } catch (const Declined& declined) {
    // A kernel that no child can test is tested in the host.
    if (part.kernel != nullptr) return std::nullopt;
    return ProbeVerdict{declined.reason()};
  }
}

ProbeVerdict Prober::run(const Job& job) const {
  using End = HelperRun::End;
  const HelperRun run = run_helper(job.request.words(), settings_.probe_timeout);
  if (find_record(run.records, "passed", 0) != nullptr) return {};
  if (const Record* failed = find_record(run.records, "failed", 3)) {
    Reason reason{(*failed)[1], (*failed)[2], (*failed)[3]};
    // Whatever made it decline every call may pass, so that is not remembered.
    if (reason.code == "unproven") throw Declined(std::move(reason));
    return {std::move(reason)};
  }
  if (const Record* cause = find_record(run.records, "inconclusive", 1)) inconclusive((*cause)[1]);
  const bool reached_library = find_record(run.records, "loading", 0) != nullptr;
  if (!reached_library || run.end == End::kLost ||
      (run.end == End::kSignal && came_from_outside(run.code))) {
    inconclusive("the helper " + run.ending());
  }
  if (run.end == End::kTimeout) {
    return {Reason{"probe_timeout",
                   text("it hung: a test in a child process took more than {} s",
                        settings_.probe_timeout),
                   "If it is only slow to load, raise ROCM_DISPATCH_PROBE_TIMEOUT"},
            settings_.probe_timeout};
  }
  return {Reason{run.end == End::kSignal ? "probe_crashed" : "probe_exited",
                 "a child process that tested it " + run.ending(),
                 "Install another build of it, or repair its kernel data"}};
}

ProbeVerdict Prober::verdict_on(const Candidate& candidate, const Device& device, Probed part) {
  const Job job = describe(candidate, device, part);
  std::optional<ProbeVerdict> verdict = cached(job.key);
  if (!verdict) {
    const auto turn = cache_.take_turn(job.key, settings_.probe_timeout + kExtraWaitSeconds);
    verdict = cached(job.key);
    if (!verdict) {
      const std::string subject =
          text("{} for {} on {}", candidate.file.path, part.name(), device.arch);
      loader_.log()(ROCD_LOG_INFO, "probing {}", subject);
      verdict = run(job);
      verdict->subject = subject;
      if (verdict->failure && part.kernel != nullptr) {
        verdict->failure = kernel_failure(*part.kernel, *verdict->failure);
      }
      if (verdict->failure) verdict->failure->fix += kHowToRetry;
      if (const auto problem = cache_.write(job.key, *verdict)) {
        const Reason& reason = cache_problem_.get([&] {
          return Reason{"cache_unwritable", "every process will probe again, because " + *problem,
                        "Set ROCM_DISPATCH_HOME to a writable directory, in which `store` may be a "
                        "link to a shared one"};
        });
        loader_.log()(ROCD_LOG_WARN, "{}", sentence(reason));
      }
    }
  }
  return *verdict;
}

std::optional<Reason> Prober::cache_problem() const {
  const Reason* reason = cache_problem_.if_made();
  return reason != nullptr ? std::optional(*reason) : std::nullopt;
}

std::vector<Gpu> Prober::list_gpus() {
  const ProbeRequest request{
      .lists_gpus = true, .sysroot = settings_.sysroot, .runtime = runtime_files()};
  const HelperRun run = run_helper(request.words(), settings_.probe_timeout);
  if (find_record(run.records, "passed", 0) == nullptr) {
    const Record* cause = find_record(run.records, "inconclusive", 1);
    throw Declined({"gpus_not_listed",
                    "HIP could not be asked for its GPUs in a child process: " +
                        (cause != nullptr ? (*cause)[1] : "the helper " + run.ending()),
                    "Check that this HIP runtime was built for WSL"});
  }
  return gpus_in(run.records);
}

}  // namespace rocd::impl
