#include "kernels/operations/target.hpp"

#include <algorithm>
#include <filesystem>

#include "support/json.hpp"
#include "support/text.hpp"

namespace rocd::suite {
namespace {

using impl::text;

/// Of exactly the size asked for, full of NaN, and followed by guard bytes.
class Workspace {
 public:
  Workspace(const Context& context, rocd_device device, uint64_t bytes)
      : bytes_(bytes), buffer_(context, device, bytes + Operand::kGuardBytes) {
    buffer_.upload(Bytes(buffer_.bytes(), kPoison).data());
  }

  void lend(CallOptions& options) const {
    options.workspace = buffer_.data();
    options.workspace_bytes = bytes_;
  }

  [[nodiscard]] bool overrun(void* stream) const {
    Bytes after(buffer_.bytes());
    buffer_.download(after.data(), stream);
    return std::count(after.end() - Operand::kGuardBytes, after.end(), kPoison) !=
           Operand::kGuardBytes;
  }

 private:
  static constexpr unsigned char kPoison = 0xff;

  uint64_t bytes_;
  Buffer buffer_;
};

}  // namespace

std::string device_id(rocd_device device) {
  return device.type == ROCD_DEVICE_CPU ? "cpu" : text("gpu:{}", device.id);
}

Target::Target(rocd_device device, std::string provider, std::string library)
    : device_(device),
      provider_(std::move(provider)),
      library_(std::move(library)),
      stream_(context_, device) {}

std::string Target::name() const { return text("{} on {}", provider_, device_id(device_)); }

CallOptions Target::options() const {
  return {.stream = stream_.get(), .provider = provider_.c_str()};
}

std::string Target::fault(Trial& trial) {
  Outcome outcome;
  try {
    trial.meet(context_, device_, options());
    outcome = attempt(trial, Guard::bytes);
  } catch (const Error& error) {
    outcome = after(error);
  }
  if (trial.has_output()) {
    Tally& tally = tallies[kOperationNames[trial.operation().index()]];
    ++tally.offered;
    tally.served += outcome.served ? 1 : 0;
  }
  if (device_.type != ROCD_DEVICE_CPU || !outcome.served) return outcome.fault;
  for (const Guard guard : {Guard::page_after, Guard::page_before}) {
    if (outcome.fault.empty()) outcome = attempt(trial, guard);
  }
  return outcome.fault;
}

bool Target::may_decline(const Error& error) const {
  return error.status() == ROCD_UNSUPPORTED && !is_builtin();
}

Target::Outcome Target::after(const Error& error) const {
  if (may_decline(error)) return {};
  return {false, text("{}: {}", rocd_status_name(error.status()), error.what())};
}

Target::Outcome Target::attempt(Trial& trial, Guard guard) {
  std::vector<Placement> placements;
  placements.reserve(trial.operands.size());
  for (Operand& operand : trial.operands) {
    placements.emplace_back(operand, context_, device_, guard);
  }
  Outcome outcome = call(trial);
  if (!outcome.served && outcome.fault.empty() && obstacle.empty())
    note_obstacle(trial.operation());
  if (outcome.served) trial.require_results();
  for (std::size_t i = 0; i < placements.size() && outcome.fault.empty(); ++i) {
    outcome.fault = trial.operands[i].fault(placements[i].read_back(stream_.get()), outcome.served,
                                            !is_builtin());
  }
  return outcome;
}

Target::Outcome Target::call(const Trial& trial) const {
  const Operation operation = trial.operation();
  CallOptions call_options = options();
  std::optional<Workspace> workspace;
  std::string served_by;
  try {
    if (const uint64_t bytes = trial.seed() % 3 == 0 ? workspace_bytes(operation).value_or(0) : 0) {
      workspace.emplace(context_, device_, bytes).lend(call_options);
    }
    served_by =
        std::visit([&](const auto& args) { return context_.run(args, call_options); }, operation);
    stream_.synchronize();
  } catch (const Error& error) {
    return after(error);
  }
  if (served_by != (trial.has_output() ? provider_ : "")) {
    return {true, text("rocd_last_provider() is '{}'", served_by)};
  }
  if (workspace && workspace->overrun(stream_.get())) return {true, "the workspace was overrun"};
  if (!library_.empty() && trial.has_output()) {
    const std::string chosen = chosen_library(operation);
    if (!std::filesystem::equivalent(chosen, library_)) return {true, "the call went to " + chosen};
  }
  return {true};
}

std::string Target::explain(const Operation& operation) const {
  return std::visit([&](const auto& args) { return context_.explain(args, options()); }, operation);
}

std::string Target::chosen_library(const Operation& operation) const {
  return impl::parse_json(explain(operation), "the explanation")["chosen"]["path"];
}

void Target::note_obstacle(const Operation& operation) {
  constexpr std::string_view kExcuses[] = {
      "not_found", "no_kernels_for_arch", "no_tensile_data", "operation", "type", "known_fault"};
  const impl::Json explanation = impl::parse_json(explain(operation), "the explanation");
  for (const impl::JsonView candidate : impl::JsonView(explanation)["candidates"].items()) {
    if (candidate["provider"].string() != provider_) continue;
    const impl::JsonView reason = candidate["reason"];
    if (reason.is_null()) {
      obstacle = "it accepts a call, and then backs out";
    } else if (std::ranges::count(kExcuses, reason["code"].string()) == 0) {
      obstacle = reason["message"].string();
    } else {
      excuse = reason["message"].string();
    }
  }
}

std::optional<DropoutMask> Target::mask(const AttentionSpec& spec, rocd_dropout dropout) const {
  try {
    return observe_mask(spec, dropout, context_, device_, options());
  } catch (const Error& error) {
    if (may_decline(error)) return std::nullopt;
    throw;
  }
}

std::optional<uint64_t> Target::workspace_bytes(const Operation& operation) const {
  try {
    return std::visit([&](const auto& args) { return context_.prepare(args, options()); },
                      operation)
        .workspace_bytes;
  } catch (const Error& error) {
    if (may_decline(error)) return std::nullopt;
    throw;
  }
}

}  // namespace rocd::suite
