#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <vector>

#include "dispatch/selection/entry.hpp"
#include "dispatch/selection/inventory.hpp"
#include "dispatch/selection/tuned_table.hpp"
#include "ops/problem_class.hpp"
#include "support/log.hpp"

namespace rocd::impl {

/// Every pair that has a route.
template <class Visit>
void for_each_op_and_type(const Visit& visit) {
  for (const rocd_op op : kOps) {
    for (const rocd_type type : kTypes) {
      if (is_defined(op, type)) visit(op, type);
    }
  }
}

/// The candidates for one operation and type, by rank. A CandidateOrder gives their order for one
/// call.
struct Route {
  std::vector<Entry*> all;
  std::vector<Entry*> viable;   ///< Those that inspection left standing.
  bool ranks_by_shape = false;  ///< The problem can change the order of the viable ones.
  TunedTable tuned;             ///< Void results are here too, to be explained.

  [[nodiscard]] const TunedOrder* tuned_for(const Problem& problem, int threads) const {
    return tuned.find(class_key(problem, threads));
  }
};

/// One device's candidates, and the decision cache.
///
/// What is cached is the candidates, for each operation and type. Each call still asks the
/// candidates in turn whether they accept it. That costs a few comparisons, and in return the cache
/// has a fixed size and no key that could be too coarse for some provider's limit.
class Catalog {
 public:
  Catalog(const Device& device, Inventory& inventory, const ProviderRules& rules, const Log& log)
      : device_(device), inventory_(inventory), rules_(rules), log_(log) {}

  const Route& route(rocd_op op, rocd_type type) {
    const Route* cached = routes_[op][type].load(std::memory_order_acquire);
    return cached != nullptr ? *cached : build_route(op, type);
  }

  /// From now on, in place of any earlier result for its class.
  void follow(rocd_op op, rocd_type type, const Tuning& tuning);

  /// Empty if the provider is for the other kind of device.
  std::vector<Entry*> entries_of(const Provider& provider);

  /// The libraries loaded so far.
  std::vector<Kernels*> loaded();

 private:
  using Entries = std::vector<std::unique_ptr<Entry>>;

  const Route& build_route(rocd_op op, rocd_type type);
  void add_tuning(Route& route, Tuning tuning) const;
  const Entries& discover(const Provider& provider);
  void log_rejections(const Entries& entries) const;

  const Device& device_;
  Inventory& inventory_;
  const ProviderRules& rules_;
  const Log& log_;
  std::map<const Provider*, Entries> entries_;
  std::unique_ptr<Route> route_storage_[kOpLimit][std::size(kTypes)];
  std::atomic<const Route*> routes_[kOpLimit][std::size(kTypes)] = {};
};

}  // namespace rocd::impl
