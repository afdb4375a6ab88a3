// stress CALLS: 16 threads make that many mixed calls on two GPUs and the CPU, and check each.
//
// They work in rounds. Each round starts them together on a context that nobody has used, and they
// share nothing else that would order them in ThreadSanitizer's eyes.
#include <barrier>
#include <cstdio>
#include <map>
#include <mutex>
#include <random>
#include <thread>

#include "sample.hpp"

namespace rocd::test {
namespace {

constexpr int kThreads = 16;
constexpr int64_t kBatch = 16;  // Calls between one wait for a stream and the next.
constexpr int64_t kMostBatchesInRound = 200;
constexpr int kSeeds = 6;
constexpr rocd_device kDevices[] = {gpu(0), gpu(1), cpu};

using Tally = std::map<std::string, int64_t>;

Context new_context() { return Context(rocd_context_options{.num_threads = 3}); }

struct Round {
  Context context = new_context();

  /// Only the last threads use it, so that the others race for first use undisturbed.
  void* shared_stream(int device) {
    std::call_once(once[device], [&] { streams[device].emplace(context, kDevices[device]); });
    return streams[device]->get();
  }

  std::once_flag once[std::size(kDevices)];
  std::optional<Stream> streams[std::size(kDevices)];
};

/// A thread's own memory and stream on one device.
struct Place {
  Place(const Context& context, rocd_device device, const std::vector<char>& host_inputs)
      : stream(context, device),
        inputs(context, device, host_inputs.size()),
        outputs(context, device, kBatch * kOutputBytes) {
    inputs.upload(host_inputs.data(), stream.get());
  }

  Stream stream;
  Buffer inputs, outputs;
};

class Worker {
 public:
  explicit Worker(int index) : index_(index), random_(index) {
    for (int seed = 0; seed < kSeeds; ++seed) {
      for (const std::string_view kind : Sample::kKinds) {
        const Sample& sample = samples_.emplace_back(kind, index * kSeeds + seed);
        inputs_.insert(inputs_.end(), sample.inputs().begin(), sample.inputs().end());
      }
    }
  }

  void work(Round& round, int64_t batches) {
    std::optional<Place> places[std::size(kDevices)];
    for (int64_t batch = 0; batch < batches; ++batch) {
      const int device = static_cast<int>(std::min<std::size_t>(random_() % 4, 2));
      if (!places[device]) places[device].emplace(round.context, kDevices[device], inputs_);
      // A context costs as much as many batches, but even a short run must make a few.
      const bool own = batch == 1 ? index_ % 4 == 0 : one_in(400);
      const Context context = own ? new_context() : one_in(8) ? Context() : round.context;
      run_batch(context, *places[device], choose_stream(round, *places[device], device));
      if (one_in(8)) meddle(round.context, kDevices[device]);
    }
  }

  [[nodiscard]] const Tally& tally() const { return tally_; }

 private:
  bool one_in(unsigned count) { return random_() % count == 0; }

  void* choose_stream(Round& round, const Place& place, int device) {
    void* const per_thread_stream = reinterpret_cast<void*>(2);
    if (index_ >= kThreads / 2 && one_in(2)) return round.shared_stream(device);
    return one_in(8) ? nullptr : one_in(8) ? per_thread_stream : place.stream.get();
  }

  /// No vendor here takes the 4-bit product, and the host build of a GPU kernel is slow.
  std::size_t choose_sample(rocd_device device) {
    while (true) {
      const std::size_t index = random_() % samples_.size();
      const bool slow = device.type == ROCD_DEVICE_ROCM && samples_[index].kind() == "matmul_4bit";
      if (!slow || one_in(100)) return index;
    }
  }

  void run_batch(const Context& context, const Place& place, void* stream) {
    const rocd_device device = place.outputs.device();
    std::string results(place.outputs.bytes(), '\xff');
    check(rocd_copy(context.get(), place.outputs.data(), device, results.data(), cpu,
                    results.size(), stream));
    std::size_t chosen[kBatch];
    for (int64_t slot = 0; slot < kBatch; ++slot) {
      chosen[slot] = choose_sample(device);
      const Sample& sample = samples_[chosen[slot]];
      const auto* in = static_cast<char*>(place.inputs.data());
      auto* out = static_cast<char*>(place.outputs.data());
      call(context, device, stream,
           sample.operation(device, in + chosen[slot] * sample.inputs().size(),
                            out + slot * kOutputBytes));
    }
    check(rocd_copy(context.get(), results.data(), cpu, place.outputs.data(), device,
                    results.size(), stream));
    context.synchronize(device, stream);
    for (int64_t slot = 0; slot < kBatch; ++slot) {
      require(samples_[chosen[slot]].is_right(&results[slot * kOutputBytes]), "a result is wrong");
    }
  }

  void call(const Context& context, rocd_device device, void* stream, const Operation& operation) {
    const bool on_gpu = device.type == ROCD_DEVICE_ROCM;
    const CallOptions options{stream, on_gpu && one_in(200) ? "builtin-gpu" : nullptr};
    std::visit(
        [&](const auto& arguments) {
          if (one_in(50)) require(*context.prepare(arguments, options).provider != 0, "no plan");
          if (!one_in(500)) return;
          require(context.explain(arguments).find("\"accepted\": true") != std::string::npos,
                  "the explanation accepts nothing");
        },
        operation);
    const char* provider = run(context, operation, options);
    ++tally_[(on_gpu ? "gpu:" + std::to_string(device.id) : "cpu") + " " + provider];
  }

  /// Changes what other threads' calls are using.
  void meddle(const Context& context, rocd_device device) {
    const rocd_parallel_for_fn serial = [](void*, int32_t count, rocd_task_fn task, void* data) {
      for (int32_t i = 0; i < count; ++i) task(data, i);
    };
    switch (random_() % 4) {
      case 0:
        return context.release_scratch();
      case 1:
        return check(rocd_set_parallel_for(context.get(), one_in(2) ? serial : nullptr, {}, 2));
      case 2:
        return Stream(context, device).synchronize();
      default:
        return require(context.devices().size() == std::size(kDevices), "a device is missing");
    }
  }

  int index_;
  std::mt19937 random_;
  std::vector<Sample> samples_;
  std::vector<char> inputs_;
  Tally tally_;
};

Tally stress(int64_t calls) {
  const int64_t batches = (calls - 1) / (kThreads * kBatch) + 1;
  const int64_t rounds = std::max<int64_t>(2, (batches - 1) / kMostBatchesInRound + 1);
  std::optional<Round> round;
  std::barrier start(kThreads, [&]() noexcept {
    try {
      round.emplace();
    } catch (const std::exception& error) {
      require(false, error.what());
    }
  });
  std::vector<Tally> tallies(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int index = 0; index < kThreads; ++index) {
    threads.emplace_back([&, index] {
      Worker worker(index);
      for (int64_t number = 0; number < rounds; ++number) {
        start.arrive_and_wait();
        worker.work(*round, (batches + number) / rounds);
      }
      tallies[index] = worker.tally();
    });
  }
  threads.clear();
  Tally total;
  for (const Tally& tally : tallies) {
    for (const auto& [server, count] : tally) total[server] += count;
  }
  return total;
}

}  // namespace
}  // namespace rocd::test

// dl_iterate_phdr hands out names under a lock inside glibc that ThreadSanitizer cannot see. It
// makes up for that, but not for each name's terminator.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_suppressions() {
  return "race:visit_objects";
}

int main(int argc, char** argv) try {
  rocd::test::require(argc == 2, "Usage: stress CALLS");
  for (const auto& [server, count] : rocd::test::stress(std::stoll(argv[1]))) {
    std::printf("%s %ld\n", server.c_str(), count);
  }
} catch (const std::exception& error) {
  rocd::test::require(false, error.what());
}
