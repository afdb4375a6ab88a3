#include "dispatch/tuner.hpp"

#include <algorithm>

#include "dispatch/admission.hpp"
#include "dispatch/dispatcher.hpp"
#include "dispatch/provider_names.hpp"
#include "dispatch/selection/candidate_order.hpp"
#include "dispatch/session.hpp"
#include "dispatch/trial/trial_outputs.hpp"
#include "dispatch/tuning/store.hpp"
#include "ops/problem_class.hpp"
#include "providers/provider.hpp"

namespace rocd::impl {
namespace {

constexpr double kDefaultSeconds = 0.2;
constexpr double kMostSeconds = 3600;
constexpr int kRounds = 11;
constexpr int kMostVariants = 32;
constexpr double kWarmUpSeconds = 0.01;
constexpr double kMostCallsInSample = 10'000;

// After this many samples, one whose best is this many times the leader's worst is timed no more.
constexpr std::size_t kFewestSamples = 3;
constexpr double kHopeless = 2;

/// A contender while it is being timed.
struct Timing {
  Contender facts;
  const Entry* entry = nullptr;
  Kernels* kernels = nullptr;
  int calls_in_sample = 1;
  std::vector<double> seconds;

  [[nodiscard]] bool is_in() const { return !facts.disqualified; }
};

class Tuner {
 public:
  Tuner(Context& context, DeviceState& state, const Call& call, const Hip* hip,
        const Launch& launch)
      : context_(context),
        state_(state),
        request_(request_for(context, call)),
        launch_(launch),
        trial_(hip, launch.stream),
        outputs_(call, trial_) {}

  std::vector<Contender> run(double seconds_each) {
    const Problem& problem = request_.problem;
    const Route& route = state_.catalog.route(problem.op, problem.type);
    CandidateOrder candidates_in_order(route, route.viable, problem);
    while (Entry* entry = candidates_in_order.next()) {
      if (is_permitted(entry->candidate(), request_)) enrol(*entry);
    }
    for (Timing& timing : timings_) {
      attempt(timing, [&] { qualify(timing, seconds_each / kRounds); });
    }
    // Each round starts one further along, so that drift in clock speed favours nobody.
    for (std::size_t round = 0; round < kRounds; ++round) {
      for (std::size_t i = 0; i < timings_.size(); ++i) {
        Timing& timing = timings_[(round + i) % timings_.size()];
        if (!is_hopeless(timing)) attempt(timing, [&] { sample(timing); });
      }
    }
    std::vector<Contender> contenders;
    for (Timing& timing : timings_) {
      if (timing.is_in()) timing.facts.summarize(timing.seconds);
      contenders.push_back(std::move(timing.facts));
    }
    return contenders;
  }

 private:
  void enrol(Entry& entry) {
    const std::string& path = entry.candidate().file.path;
    Timing timing{{entry.name(), path, contender_fingerprint(path)}, &entry};
    attempt(timing, [&] {
      if (entry.accepts(request_)) timing.kernels = &admit_for(context_, state_, entry, request_);
      Reason reason;
      if (!entry.accepts(request_, Why(reason)) || timing.kernels == nullptr) {
        throw Declined(reason);
      }
      if (const auto* library = dynamic_cast<const SelfThreadedKernels*>(timing.kernels)) {
        if (auto mismatch = library->thread_mismatch(launch_.threads)) throw Declined(*mismatch);
      }
    });
    timings_.push_back(timing);
    while (timing.is_in() && ++timing.facts.variant <= kMostVariants) {
      timing.facts.variant_name =
          timing.kernels->variant_name(request_.problem, timing.facts.variant);
      if (timing.facts.variant_name.empty()) break;
      timings_.push_back(timing);
    }
  }

  /// What would pass a call to the next provider disqualifies. So does a challenger's failure,
  /// whereas the default's is the caller's to know of.
  template <class Step>
  void attempt(Timing& timing, const Step& step) {
    if (!timing.is_in()) return;
    try {
      step();
    } catch (const Declined& declined) {
      if (&timing == default_) throw;
      timing.facts.disqualified = declined.reason();
    } catch (const Error& error) {
      if (default_ == nullptr || &timing == default_) throw;
      timing.facts.disqualified = Reason{"tuning_failed", error.what(), {}};
    }
  }

  /// The first to run is the default, whose results the others must reproduce.
  void qualify(Timing& timing, double seconds_in_sample) {
    if (default_ != nullptr && (request_.problem.features & ROCD_FEATURE_DROPOUT) != 0 &&
        timing.entry->candidate().dropout_mask_id != default_->entry->candidate().dropout_mask_id) {
      throw Declined({"dropout_mask", "it draws another dropout mask than the default", {}});
    }
    take_turn(timing);
    outputs_.reset();
    launch(timing, 1);
    if (default_ == nullptr) {
      outputs_.keep_as_reference();
      default_ = &timing;
    } else if (const auto difference = outputs_.disagreement()) {
      throw Declined({"tuning_disagrees", *difference, "rocm-dispatch check"});
    }
    const double once = wall_seconds_for([&] {
      launch(timing, 1);
      trial_.wait();
    });
    const double calls = seconds_in_sample / std::max(once, 1e-9);
    timing.calls_in_sample = static_cast<int>(std::clamp(calls, 1.0, kMostCallsInSample));
  }

  void sample(Timing& timing) {
    const int calls = timing.calls_in_sample;
    const bool has_paused = take_turn(timing);
    // Nobody must pay for waking threads, refilling caches or bringing idle cores up to speed.
    double warm_up = has_paused ? kWarmUpSeconds : 0;
    if (calls > 1) launch(timing, 1);
    while (warm_up > 0) warm_up -= wall_seconds_for([&] { launch(timing, calls); });
    if (outputs_.in_place()) outputs_.reset();
    timing.seconds.push_back(trial_.seconds_for([&] { launch(timing, calls); }) / calls);
  }

  /// Returns whether it paused for another library's threads.
  bool take_turn(const Timing& timing) {
    const Entry* previous = std::exchange(running_, timing.entry);
    const bool pauses =
        previous != nullptr && previous != running_ && !state_.device.gpu && threads_go_idle_;
    if (pauses) threads_go_idle_ = wait_for_idle_threads();
    launch_.variant = timing.facts.variant;
    const uint64_t bytes = timing.kernels->workspace_bytes(outputs_.problem(), launch_);
    if (bytes > workspace_capacity_) {
      workspace_ = trial_.allocate(bytes);
      workspace_capacity_ = bytes;
    }
    launch_.workspace = bytes > 0 ? workspace_.get() : nullptr;
    launch_.workspace_bytes = bytes;
    return pauses;
  }

  void launch(const Timing& timing, int calls) const {
    for (int i = 0; i < calls; ++i) timing.kernels->launch(outputs_.problem(), launch_);
  }

  [[nodiscard]] bool is_hopeless(const Timing& timing) const {
    return timing.seconds.size() >= kFewestSamples &&
           std::ranges::any_of(timings_, [&](const Timing& other) {
             return other.is_in() && other.seconds.size() >= kFewestSamples &&
                    std::ranges::min(timing.seconds) > kHopeless * std::ranges::max(other.seconds);
           });
  }

  Context& context_;
  DeviceState& state_;
  Request request_;
  Launch launch_;
  TrialDevice trial_;
  TrialOutputs outputs_;
  TrialDevice::Handle workspace_;
  uint64_t workspace_capacity_ = 0;
  std::vector<Timing> timings_;
  const Timing* default_ = nullptr;
  const Entry* running_ = nullptr;
  bool threads_go_idle_ = true;
};

void require_tunable(const Call& call, const rocd_tune_options& options) {
  if (!(options.seconds >= 0 && options.seconds <= kMostSeconds)) {
    reject("options.seconds is {}; it must be from 0 to {}", options.seconds, kMostSeconds);
  }
  if (!call.has_work) reject("the outputs are empty: there is nothing to time");
  if (is_deterministic(call.problem)) {
    reject("the call is deterministic, and such calls ignore tuning");
  }
}

[[noreturn]] void refuse_to_tune(Context& context, const Call& call,
                                 const std::vector<Contender>& contenders) {
  require_known_forced_providers(context, call);
  std::vector<std::string> verdicts;
  verdicts.reserve(contenders.size());
  for (const Contender& contender : contenders) {
    verdicts.push_back(text("{}: {}", contender.label(), sentence(*contender.disqualified)));
  }
  fail(ROCD_UNSUPPORTED, "no permitted provider can serve {} on {}. {}", summary(call.problem),
       device_name(call.device), verdicts.empty() ? "See rocd_explain" : join(verdicts, "; "));
}

/// A contest from which a provider was barred must not replace one in which it took part, nor may
/// any replace what only a later release can read.
std::optional<Reason> reason_to_keep(Tuning stored, const Route& route, const Request& request) {
  if (stored.why_void && stored.why_void->code == "tuning_newer") return stored.why_void;
  const TunedOrder earlier(std::move(stored), route.viable, /*is_live=*/true);
  if (earlier.tuning.why_void) return std::nullopt;
  for (const Entry* entry : route.viable) {
    const auto timed_it = [&](const Contender& contender) {
      return contender.samples > 0 && contender.provider == entry->name();
    };
    if (!is_permitted(entry->candidate(), request) &&
        std::ranges::any_of(earlier.tuning.contenders, timed_it)) {
      return Reason{
          "tuning_kept", text("the stored result is kept, because it also timed {}", entry->name()),
          text("To replace it, permit {} or remove {}", entry->name(), earlier.tuning.file)};
    }
  }
  return std::nullopt;
}

}  // namespace

TuneOutcome tune_call(Context& context, const Call& call, void* stream,
                      const rocd_tune_options& options) {
  require_tunable(call, options);
  DeviceState& state = context.devices.use(call.device);
  const auto compete = [&](auto& session) {
    session.expect_vendor();
    if (session.capturing()) {
      fail(ROCD_NOT_PREPARED, "the stream is capturing; tune before the capture");
    }
    const RelaxedCapture relaxed(session.hip());
    return Tuner(context, state, call, session.hip(), session.launch)
        .run(options.seconds > 0 ? options.seconds : kDefaultSeconds);
  };
  const Problem& problem = call.problem;
  const int threads = context.threads_in_class(state.device);
  Tuning tuning{class_key(problem, threads), class_name(problem, threads), summary(problem),
                in_session(context, state, call, stream, Purpose::kRun, compete)};
  tuning.winner = pick_winner(tuning.contenders);
  if (tuning.winner == tuning.contenders.size()) refuse_to_tune(context, call, tuning.contenders);
  if ((options.flags & ROCD_TUNE_DRY_RUN) != 0) return {std::move(tuning)};

  const TuningStore store(context.settings.home, state.device, problem.op, problem.type);
  const Route& route = state.catalog.route(problem.op, problem.type);
  if (auto kept = reason_to_keep(store.read(tuning.key), route, request_for(context, call))) {
    return {std::move(tuning), std::move(kept)};
  }
  const std::optional<std::string> obstacle = store.write(tuning);
  state.catalog.follow(problem.op, problem.type, tuning);
  if (!obstacle) return {std::move(tuning)};
  return {std::move(tuning),
          Reason{"cache_unwritable", "only this context follows the result, because " + *obstacle,
                 "Set ROCM_DISPATCH_HOME to a writable directory"}};
}

}  // namespace rocd::impl
