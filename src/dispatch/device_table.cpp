#include "dispatch/device_table.hpp"

#include <algorithm>
#include <tuple>

#include "loader/setup_lock.hpp"
#include "platform/fork.hpp"

namespace rocd::impl {
namespace {

constexpr uint64_t kNever = UINT64_MAX;
constinit std::atomic<uint64_t> hip_generation = kNever;

/// HIP's threads and queues do not survive a fork, and calling it in the child can hang.
bool hip_belongs_to_parent() {
  const uint64_t generation = hip_generation.load(std::memory_order_relaxed);
  return generation != kNever && generation != fork_generation();
}

[[noreturn]] void refuse_forked_child() {
  fail(ROCD_NO_DEVICE,
       "this process was forked after HIP was initialised, so it cannot use a GPU; fork before "
       "the first GPU call, or spawn instead");
}

/// What sysfs said of the GPU that HIP numbers `ordinal`, or of another partition of its card. The
/// last digit of the address tells those apart, but before 6.2 HIP always gives it as 0.
const Gpu* predicted_twin(const std::vector<Gpu>& predicted, std::size_t ordinal, const Gpu& gpu) {
  const std::string card = gpu.pci_address.substr(0, gpu.pci_address.rfind('.')) + ".";
  const auto same_card = [&](const Gpu& other) { return other.pci_address.starts_with(card); };
  const auto exact = std::ranges::find(predicted, gpu.pci_address, &Gpu::pci_address);
  if (exact != predicted.end() && !gpu.pci_address.ends_with(".0")) return &*exact;
  if (ordinal < predicted.size() && same_card(predicted[ordinal])) return &predicted[ordinal];
  const auto found = std::ranges::find_if(predicted, same_card);
  return found != predicted.end() ? &*found : nullptr;
}

}  // namespace

std::vector<DeviceState*> DeviceTable::Listing::all() const {
  std::vector<DeviceState*> devices = gpus;
  devices.push_back(cpu);
  return devices;
}

const DeviceTable::Listing& DeviceTable::publish(Listing listing) {
  const Listing& stored = listings_.emplace_back(std::move(listing));
  current_.store(&stored, std::memory_order_release);
  return stored;
}

DeviceState& DeviceTable::add_gpu(std::size_t ordinal, const Gpu& gpu) {
  const rocd_device id{ROCD_DEVICE_ROCM, static_cast<int32_t>(ordinal)};
  log_(ROCD_LOG_DEBUG, "{} is {} at {}", device_name(id), gpu.target.str(), gpu.pci_address);
  return states_.emplace_back(Device{id, gpu.target.processor, machine_.cpu, gpu}, inventory_,
                              rules_, log_);
}

const DeviceTable::Listing& DeviceTable::detect() {
  const SetupLock lock;
  if (const Listing* current = current_.load(std::memory_order_acquire)) return *current;
  // Not when the context is made: the default one has no log callback yet by then.
  for (const Reason& warning : inventory_.warnings()) log_(ROCD_LOG_WARN, "{}", sentence(warning));
  machine_ = inventory_.machine();
  Listing listing;
  for (const Gpu& gpu : machine_.gpus) listing.gpus.push_back(&add_gpu(listing.gpus.size(), gpu));
  listing.cpu =
      &states_.emplace_back(Device{{ROCD_DEVICE_CPU, 0}, machine_.cpu.arch(), machine_.cpu, {}},
                            inventory_, rules_, log_);
  return publish(std::move(listing));
}

const DeviceTable::Listing* DeviceTable::confirmed_listing_if_any() const {
  const Listing* current = current_.load(std::memory_order_acquire);
  const bool usable = current != nullptr && current->hip != nullptr && !hip_belongs_to_parent();
  return usable ? current : nullptr;
}

bool DeviceTable::holds_parents_gpus() const {
  const Listing* current = current_.load(std::memory_order_acquire);
  return current != nullptr && current->hip != nullptr && hip_belongs_to_parent();
}

const DeviceTable::Listing& DeviceTable::confirmed_listing() {
  if (hip_belongs_to_parent()) refuse_forked_child();
  const Listing& current = listing();
  return current.hip != nullptr ? current : confirm();
}

const DeviceTable::Listing& DeviceTable::confirm() {
  const Uncancellable uncancellable;
  const bool already_loaded = loader_.choose_hip().already_loaded;
  if (already_loaded && hip_generation == kNever && inherited_gpu_runtime(sysroot_)) {
    refuse_forked_child();
  }
  // A runtime that the host started may see GPUs that its variables have hidden since.
  if (machine_.gpus.empty() && !machine_.wsl && !already_loaded) return listing();
  const Hip& hip = loader_.hip();
  hip_generation = fork_generation();
  const std::lock_guard confirming(confirm_mutex_);
  const Listing& predicted = listing();
  if (predicted.hip != nullptr) return predicted;
  const std::vector<Gpu> gpus = hip.gpus();

  const SetupLock lock;
  Listing confirmed{.cpu = predicted.cpu, .hip = &hip};
  for (std::size_t ordinal = 0; ordinal < gpus.size(); ++ordinal) {
    const Gpu* twin = predicted_twin(machine_.gpus, ordinal, gpus[ordinal]);
    const bool as_predicted = ordinal < machine_.gpus.size() && twin == &machine_.gpus[ordinal] &&
                              twin->pci_address == gpus[ordinal].pci_address &&
                              twin->target == gpus[ordinal].target;
    Gpu gpu = gpus[ordinal];
    if (twin != nullptr) {
      gpu.physical_arch = twin->physical_arch;
      gpu.uuid = twin->uuid;
      gpu.unusable = twin->unusable;
    }
    confirmed.gpus.push_back(as_predicted ? predicted.gpus[ordinal] : &add_gpu(ordinal, gpu));
  }
  return publish(std::move(confirmed));
}

DeviceState& DeviceTable::gpu_in(const Listing& listing, rocd_device id) const {
  if (id.type != ROCD_DEVICE_ROCM) {
    reject("device.type is {}; it must be ROCD_DEVICE_CPU (1) or ROCD_DEVICE_ROCM (10)", id.type);
  }
  if (id.id >= 0 && static_cast<std::size_t>(id.id) < listing.gpus.size()) {
    return *listing.gpus[id.id];
  }
  std::string causes;
  for (const Reason& finding : machine_.findings) causes += ". " + sentence(finding);
  fail(ROCD_NO_DEVICE, "there is no {}: {} sees {} GPUs{}", device_name(id),
       listing.hip != nullptr ? "HIP" : "this process", listing.gpus.size(), causes);
}

DeviceState& DeviceTable::find(rocd_device id) {
  return id.type == ROCD_DEVICE_CPU ? *listing().cpu : gpu_in(listing(), id);
}

DeviceState& DeviceTable::use_gpu(rocd_device id) {
  if (!is_live_) fail(ROCD_NO_DEVICE, "this context replays a snapshot, on which nothing can run");
  DeviceState& state = gpu_in(id.type == ROCD_DEVICE_ROCM ? confirmed_listing() : listing(), id);
  if (const auto& reason = state.device.gpu->unusable) {
    fail(ROCD_NO_DEVICE, "{} cannot be used: {}", device_name(id), sentence(*reason));
  }
  return state;
}

std::optional<Reason> DeviceTable::obstacle(const DeviceState& state) {
  if (!state.device.gpu) return std::nullopt;
  if (state.device.gpu->unusable) return state.device.gpu->unusable;
  return listing().hip != nullptr ? std::nullopt : inventory_.runtime().problem;
}

DeviceState& DeviceTable::recommended() {
  const auto merit = [](const DeviceState* state) {
    const Gpu& gpu = *state->device.gpu;
    return std::tuple(!gpu.integrated, gpu.compute_units);
  };
  const Listing& current = listing();
  DeviceState* best = nullptr;
  for (DeviceState* state : current.gpus) {
    if ((best == nullptr || merit(state) > merit(best)) && !obstacle(*state)) best = state;
  }
  return best != nullptr ? *best : *current.cpu;
}

}  // namespace rocd::impl
