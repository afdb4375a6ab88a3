#include "dispatch/selection/catalog.hpp"

#include <algorithm>
#include <set>

#include "loader/setup_lock.hpp"
#include "loader/steady_files.hpp"

namespace rocd::impl {

const Route& Catalog::build_route(rocd_op op, rocd_type type) {
  const SetupLock lock;
  if (const Route* cached = routes_[op][type].load(std::memory_order_acquire)) return *cached;
  const SteadyFiles steady;
  auto built = std::make_unique<Route>();
  Route& route = *built;
  for (const Provider* provider : providers()) {
    if ((provider->operations & ROCD_BIT(op)) == 0) continue;
    for (Entry* entry : entries_of(*provider)) route.all.push_back(entry);
  }
  const Problem any{.op = op, .type = type};
  std::ranges::sort(route.all, [&](const Entry* a, const Entry* b) {
    return precedes(a->candidate(), b->candidate(), any);
  });
  for (Entry* entry : route.all) {
    if (!has_kernel(entry->candidate(), op, type)) continue;
    route.viable.push_back(entry);
    route.ranks_by_shape |= entry->candidate().ranks_by_shape(op);
  }
  for (Tuning& tuning : inventory_.tunings(device_, op, type)) add_tuning(route, std::move(tuning));
  route_storage_[op][type] = std::move(built);
  routes_[op][type].store(&route, std::memory_order_release);
  return route;
}

void Catalog::follow(rocd_op op, rocd_type type, const Tuning& tuning) {
  const SetupLock lock;
  build_route(op, type);
  add_tuning(*route_storage_[op][type], tuning);
}

void Catalog::add_tuning(Route& route, Tuning tuning) const {
  TunedOrder order(std::move(tuning), route.viable, inventory_.is_live());
  if (const std::optional<Reason>& why_void = order.tuning.why_void) {
    log_(ROCD_LOG_INFO, "the tuning result in {} is void: {}", order.tuning.file,
         sentence(*why_void));
  }
  route.tuned.add(std::move(order));
}

std::vector<Entry*> Catalog::entries_of(const Provider& provider) {
  std::vector<Entry*> all;
  if (provider.device_type != 0 && provider.device_type != device_.id.type) return all;
  const SetupLock lock;
  for (const auto& entry : discover(provider)) all.push_back(entry.get());
  return all;
}

const Catalog::Entries& Catalog::discover(const Provider& provider) {
  if (const auto found = entries_.find(&provider); found != entries_.end()) return found->second;
  Entries entries;
  for (auto& candidate : inventory_.candidates(provider, device_)) {
    entries.push_back(std::make_unique<Entry>(std::move(candidate), rules_));
  }
  log_rejections(entries);
  return entries_.emplace(&provider, std::move(entries)).first->second;
}

void Catalog::log_rejections(const Entries& entries) const {
  // A folder of builds for several machines has done its job if one of them fits.
  std::set<std::string_view> fitting;
  for (const auto& entry : entries) {
    const Candidate& candidate = entry->candidate();
    if (candidate.file.is_override && !candidate.rejection) fitting.insert(candidate.provider);
  }
  for (const auto& entry : entries) {
    const Candidate& candidate = entry->candidate();
    if (!candidate.rejection) continue;
    const bool override_fits = fitting.contains(candidate.provider);
    log_(candidate.file.is_override && !override_fits ? ROCD_LOG_WARN : ROCD_LOG_DEBUG,
         "{}: {} {} is rejected: {}", device_name(device_.id), candidate.provider,
         candidate.file.path, candidate.rejection->message);
  }
}

std::vector<Kernels*> Catalog::loaded() {
  const SetupLock lock;
  std::vector<Kernels*> all;
  for (const auto& [provider, entries] : entries_) {
    for (const auto& entry : entries) {
      if (Kernels* kernels = entry->loaded()) all.push_back(kernels);
    }
  }
  return all;
}

}  // namespace rocd::impl
