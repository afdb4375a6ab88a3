// Streams, events and graphs. Work runs as late as HIP allows, so that missing ordering shows.
#include <pthread.h>

#include <chrono>
#include <deque>
#include <optional>

#include "runtime.hpp"

namespace standin_hip {
namespace {

constexpr uintptr_t kPerThreadStream = 2;
constexpr unsigned kNonBlocking = 1;
constexpr unsigned kWithoutTiming = 2;
constexpr std::size_t kLongestQueue = 4096;  // A real queue is finite too.

struct Stream;

/// The point at which a stream has run its first `count` commands.
struct Mark {
  std::shared_ptr<Stream> stream;
  uint64_t count = 0;
};

struct Command {
  Work work;
  std::vector<Mark> after;
};

/// Runs in the order of recording, which respects every dependency.
using Graph = std::vector<Work>;

struct Capture {
  Stream* origin = nullptr;
  int mode = kCaptureGlobal;
  pthread_t thread = pthread_self();
  bool spoiled = false;
  Graph graph;
  uint64_t id = 0;
};

struct Stream {
  int device = 0;
  bool blocking = false;  ///< Ordered with its device's null stream.
  bool null = false;
  std::deque<Command> queue;
  uint64_t completed = 0;
  std::shared_ptr<Capture> capture;
};

struct Event {
  int device = 0;
  bool timed = false;
  double milliseconds = 0;
  Mark mark;
  std::weak_ptr<Capture> capture;
};

struct Queues {
  Handles<Stream> created{"streams"};
  Handles<Event> events{"events"};
  Handles<Graph> graphs{"graphs"};
  std::vector<std::shared_ptr<Stream>> all;
  std::map<std::pair<int, uint64_t>, std::shared_ptr<Stream>> implicit;  ///< By device and thread.
  uint64_t threads = 0, captures = 0;
  std::vector<std::pair<void*, void (*)(void*)>> user_objects;
  int work_error = kSuccess;
  std::optional<double> scripted_milliseconds;
};

Queues& queues() { return immortal<Queues>(); }

double clock_milliseconds() {
  const std::chrono::duration<double, std::milli> real =
      std::chrono::steady_clock::now().time_since_epoch();
  return queues().scripted_milliseconds.value_or(real.count());
}

thread_local int thread_capture_mode = kCaptureGlobal;

std::shared_ptr<Stream> new_stream(bool blocking, bool null) {
  return queues().all.emplace_back(std::make_shared<Stream>(
      Stream{.device = current_device(), .blocking = blocking, .null = null}));
}

std::shared_ptr<Stream> stream_at(void* handle) {
  const int device = current_device();
  const bool null = handle == nullptr;
  if (!null && reinterpret_cast<uintptr_t>(handle) != kPerThreadStream) {
    return queues().created.at(handle);
  }
  thread_local const uint64_t thread = ++queues().threads;
  std::shared_ptr<Stream>& stream = queues().implicit[{device, null ? 0 : thread}];
  if (!stream) stream = new_stream(!null, null);
  return stream;
}

Mark end_of(const std::shared_ptr<Stream>& stream) {
  return {stream, stream->completed + stream->queue.size()};
}

bool reached(const Mark& mark) { return !mark.stream || mark.stream->completed >= mark.count; }

void reach(const Mark& mark) {
  if (reached(mark)) return;
  const DeviceAccess access;
  Stream& stream = *mark.stream;
  while (!reached(mark)) {
    const Command command = std::move(stream.queue.front());
    stream.queue.pop_front();
    for (const Mark& earlier : command.after) reach(earlier);
    const int caller_device = std::exchange(current_device(), stream.device);
    if (command.work) command.work();
    current_device() = caller_device;
    ++stream.completed;
  }
}

void report_work_error() {
  const int error = std::exchange(queues().work_error, kSuccess);
  require(error == kSuccess, error);
}

bool tied(const Stream& a, const Stream& b) {
  return a.device == b.device && ((a.null && b.blocking) || (a.blocking && b.null));
}

/// Fails, spoiling the capture, if a stream is being captured that may not be.
void require_uncaptured(const Stream& stream, int error) {
  if (stream.capture) stream.capture->spoiled = true;
  require(!stream.capture, error);
}

void push(const std::shared_ptr<Stream>& stream, Command command) {
  if (stream->capture) {
    require(!stream->capture->spoiled, kCaptureInvalidated);
    if (command.work) stream->capture->graph.push_back(std::move(command.work));
    return;
  }
  for (const auto& other : queues().all) {
    if (!tied(*stream, *other)) continue;
    require_uncaptured(*other, kCaptureImplicit);
    if (!other->queue.empty()) command.after.push_back(end_of(other));
  }
  stream->queue.push_back(std::move(command));
  if (stream->queue.size() > kLongestQueue) reach({stream, stream->completed + kLongestQueue / 2});
}

}  // namespace

void submit(void* stream, Work work) { push(stream_at(stream), {std::move(work), {}}); }

int device_of_stream(void* stream) { return stream_at(stream)->device; }

bool is_captured(void* stream) { return stream_at(stream)->capture != nullptr; }

void finish_stream(void* handle) {
  const auto stream = stream_at(handle);
  require_uncaptured(*stream, kCaptureUnsupported);
  if (stream->null) push(stream, {});
  reach(end_of(stream));
  report_work_error();
}

void finish_device(int device) {
  for (const auto& stream : std::vector(queues().all)) {
    if (stream->device == device) reach(end_of(stream));
  }
}

void forbid_during_capture() {
  if (thread_capture_mode == kCaptureRelaxed) return;
  for (const auto& stream : queues().all) {
    if (!stream->capture) continue;
    const Capture& capture = *stream->capture;
    const bool binding =
        pthread_equal(capture.thread, pthread_self()) != 0
            ? capture.mode != kCaptureRelaxed
            : capture.mode == kCaptureGlobal && thread_capture_mode == kCaptureGlobal;
    if (binding) require_uncaptured(*stream, kCaptureUnsupported);
  }
}

void forbid_during_any_capture() {
  for (const auto& stream : queues().all) require_uncaptured(*stream, kCaptureImplicit);
}

}  // namespace standin_hip

using namespace standin_hip;

int hipDeviceSynchronize() {
  return call(__func__, [] {
    forbid_during_capture();
    finish_device(current_device());
    report_work_error();
  });
}

int hipStreamCreateWithFlags(void** stream, unsigned flags) {
  return call(__func__, [&] {
    require(flags <= kNonBlocking);
    *stream = queues().created.add(new_stream(flags != kNonBlocking, false));
  });
}

int hipStreamDestroy(void* handle) {
  return call(__func__, [&] {
    const auto stream = queues().created.at(handle);
    reach(end_of(stream));
    std::erase(queues().all, stream);
    queues().created.remove(handle);
  });
}

int hipStreamSynchronize(void* stream) {
  return call(__func__, [&] { finish_stream(stream); });
}

int hipStreamGetDevice(void* stream, int* device) {
  return call(__func__, [&] { *device = device_of_stream(stream); });
}

int hipStreamWaitEvent(void* stream_handle, void* event_handle, unsigned flags) {
  return call(__func__, [&] {
    const auto stream = stream_at(stream_handle);
    const auto event = queues().events.at(event_handle);
    require(flags == 0);
    if (const auto capture = event->capture.lock()) {
      require(!stream->null, kCaptureImplicit);
      stream->capture = capture;
    } else {
      push(stream, {nullptr, {event->mark}});
    }
  });
}

int hipEventCreateWithFlags(void** event, unsigned flags) {
  return call(__func__, [&] {
    *event = queues().events.add(std::make_shared<Event>(
        Event{.device = current_device(), .timed = (flags & kWithoutTiming) == 0}));
  });
}

int hipEventRecord(void* event_handle, void* stream_handle) {
  return call(__func__, [&] {
    const auto stream = stream_at(stream_handle);
    const auto event = queues().events.at(event_handle);
    require(event->device == stream->device, kInvalidHandle);
    const Work stamp = [event = std::weak_ptr(event)] {
      if (const auto alive = event.lock()) alive->milliseconds = clock_milliseconds();
    };
    push(stream, {event->timed ? stamp : nullptr, {}});
    event->mark = stream->capture ? Mark{} : end_of(stream);
    event->capture = stream->capture;
  });
}

int hipEventSynchronize(void* event) {
  return call(__func__, [&] {
    forbid_during_capture();
    reach(queues().events.at(event)->mark);
    report_work_error();
  });
}

int hipEventQuery(void* event) {
  return call(__func__, [&] {
    // Not ready at the first asking, and ready at the next, so that polling ends.
    const Mark mark = queues().events.at(event)->mark;
    const bool ready = reached(mark);
    reach(mark);
    require(ready, kNotReady);
  });
}

int hipEventElapsedTime(float* milliseconds, void* start, void* stop) {
  return call(__func__, [&] {
    const auto first = queues().events.at(start);
    const auto last = queues().events.at(stop);
    require(first->timed && last->timed && first->mark.stream && last->mark.stream, kInvalidHandle);
    require(reached(first->mark) && reached(last->mark), kNotReady);
    *milliseconds = static_cast<float>(last->milliseconds - first->milliseconds);
  });
}

int hipEventDestroy(void* event) {
  return call(__func__, [&] { queues().events.remove(event); });
}

int hipStreamIsCapturing(void* handle, int* status) {
  return call(__func__, [&] {
    const bool created = reinterpret_cast<uintptr_t>(handle) > kPerThreadStream;
    if (major_version() >= 7 && created && !queues().created.contains(handle)) {
      die("hipStreamIsCapturing reads through a handle that is no stream's");
    }
    const auto stream = stream_at(handle);
    for (const auto& other : queues().all) {
      require(major_version() == 5 || !tied(*stream, *other) || !other->capture, kCaptureImplicit);
    }
    *status = !stream->capture ? 0 : stream->capture->spoiled ? 2 : 1;
  });
}

int hipStreamBeginCapture(void* handle, int mode) {
  return call(__func__, [&] {
    const auto stream = stream_at(handle);
    require(!stream->null, kCaptureUnsupported);
    require(!stream->capture, kIllegalState);
    stream->capture = std::make_shared<Capture>(
        Capture{.origin = stream.get(), .mode = mode, .id = ++queues().captures});
  });
}

int hipStreamEndCapture(void* handle, void** graph) {
  return call(__func__, [&] {
    const auto stream = stream_at(handle);
    const auto capture = stream->capture;
    require(capture && capture->origin == stream.get(), kIllegalState);
    for (const auto& other : queues().all) {
      if (other->capture == capture) other->capture.reset();
    }
    *graph = nullptr;
    require(!capture->spoiled, kCaptureInvalidated);
    *graph = queues().graphs.add(std::make_shared<Graph>(std::move(capture->graph)));
  });
}

int hipStreamGetCaptureInfo_v2(void* stream, int* status, unsigned long long* id, void** graph,
                               const void** /*dependencies*/, std::size_t* /*count*/) {
  return call(__func__, [&] {
    Capture* const capture = stream_at(stream)->capture.get();
    *status = capture == nullptr ? 0 : capture->spoiled ? 2 : 1;
    if (*status != 1) return;
    *id = capture->id;
    *graph = &capture->graph;
  });
}

int hipUserObjectCreate(void** object, void* data, void (*destroy)(void*), unsigned count,
                        unsigned flags) {
  return call(__func__, [&] {
    require(count == 1 && flags == 1);
    queues().user_objects.emplace_back(data, destroy);
    *object = data;
  });
}

// Only for the graph of a capture, which takes over the one reference.
int hipGraphRetainUserObject(void* graph, void* object, unsigned count, unsigned flags) {
  return call(__func__, [&] {
    auto& objects = queues().user_objects;
    const auto found = std::ranges::find(objects, object, [](auto& pair) { return pair.first; });
    require(count == 1 && flags == 1 && found != objects.end());
    static_cast<Graph*>(graph)->push_back([held = std::shared_ptr<void>(object, found->second)] {});
    objects.erase(found);
  });
}

int hipThreadExchangeStreamCaptureMode(int* mode) {
  return call(__func__, [&] { std::swap(*mode, thread_capture_mode); });
}

int hipGraphInstantiate(void** executable, void* graph, void** /*node*/, char* /*log*/,
                        std::size_t /*size*/) {
  return call(__func__, [&] {
    *executable = queues().graphs.add(std::make_shared<Graph>(*queues().graphs.at(graph)));
  });
}

int hipGraphLaunch(void* executable, void* stream) {
  return call(__func__, [&] {
    submit(stream, [graph = queues().graphs.at(executable)] {
      for (const Work& work : *graph) work();
    });
  });
}

int hipGraphDestroy(void* graph) {
  return call(__func__, [&] { queues().graphs.remove(graph); });
}

int hipGraphExecDestroy(void* executable) {
  return call(__func__, [&] { queues().graphs.remove(executable); });
}

int standin_hip_enqueue(void* stream, void (*run)(void*), void (*release)(void*), void* closure) {
  return call(__func__, [&] {
    submit(stream, [run, owner = std::shared_ptr<void>(closure, release)] { run(owner.get()); });
  });
}

void standin_hip_spend(double milliseconds) {
  const Lock lock;
  queues().scripted_milliseconds = queues().scripted_milliseconds.value_or(0) + milliseconds;
}

void standin_hip_fail_work(int error) {
  const Lock lock;
  queues().work_error = error;
}
