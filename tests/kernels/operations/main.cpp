#include <algorithm>
#include <cstdio>
#include <numeric>

#include "kernels/operations/suite.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace rocd::suite {
namespace {

using impl::text;

constexpr const char* kUsage = R"(operation_tests [GoogleTest flags] [flags]
  --device=cpu|gpu|gpu:N  Default: every device. With `gpu` and no GPU, the exit status is 77.
  --provider=NAME         Default: every provider.
  --ops=OP,...            Test only these, and require that a fair share of each is served.
  --library=FILE          Require that every call goes to this file.
  --require-vendors       Require that each library which has kernels for a device serves a call.
  --small                 Sizes for an emulator. ROCD_TEST_SMALL=1 does the same.
  --seeds=N               Random calls for each test. Default: 64, or 16 with --small.
  --first-seed=N          Default: 0.
)";
constexpr int kSkipped = 77;

struct Flags {
  std::string device, provider, library;
  std::vector<std::string> ops;
  bool small = std::getenv("ROCD_TEST_SMALL") != nullptr;
  bool requires_vendors = false;
  std::optional<uint64_t> seeds;
  uint64_t first_seed = 0;
} flags;

void read_flag(const std::string& argument) {
  const std::size_t equals = argument.find('=');
  const std::string name = argument.substr(0, equals);
  const std::string value = equals == std::string::npos ? "" : argument.substr(equals + 1);
  if (name == "--device") {
    flags.device = value;
  } else if (name == "--provider") {
    flags.provider = value;
  } else if (name == "--library") {
    flags.library = value;
  } else if (name == "--ops") {
    flags.ops = impl::split(value, ',');
  } else if (name == "--seeds") {
    flags.seeds = std::stoull(value);
  } else if (name == "--first-seed") {
    flags.first_seed = std::stoull(value);
  } else if (argument == "--require-vendors") {
    flags.requires_vendors = true;
  } else if (argument == "--small") {
    flags.small = true;
  } else {
    throw std::invalid_argument(text("unknown flag {}\n{}", argument, kUsage));
  }
}

/// A test suite has its operation's name.
void filter_by_operation() {
  if (flags.ops.empty() || testing::GTEST_FLAG(filter) != "*") return;
  testing::GTEST_FLAG(filter) = impl::join(flags.ops, ".*:") + ".*";
}

std::vector<std::string> providers_for(rocd_device device) {
  if (!flags.provider.empty()) return {flags.provider};
  const impl::Json machine = impl::parse_json(Context().describe(), "the description");
  std::vector<std::string> names;
  for (const impl::JsonView name : impl::JsonView(machine)["providers"].items())
    names.push_back(name.string());
  std::erase(names, device.type == ROCD_DEVICE_CPU ? "builtin-gpu" : "builtin-cpu");
  return names;
}

void find_targets() {
  for (const rocd_device_info& info : Context().devices()) {
    const std::string id = device_id(info.device);
    if (!flags.device.empty() && id != flags.device && !id.starts_with(flags.device + ":"))
      continue;
    for (const std::string& provider : providers_for(info.device)) {
      targets().emplace_back(info.device, provider, flags.library);
    }
  }
}

/// A provider that declined everything would otherwise pass.
class FairShare : public testing::Environment {
  void TearDown() override {
    for (Target& target : targets()) {
      for (const auto& [op, tally] : target.tallies) {
        if (tally.served == 0) continue;
        std::puts(
            text("{} served {} of {} {} calls", target.name(), tally.served, tally.offered, op)
                .c_str());
      }
      const auto has_served = [](const auto& entry) { return entry.second.served > 0; };
      if (flags.requires_vendors && std::ranges::none_of(target.tallies, has_served)) {
        EXPECT_EQ(target.obstacle, "") << target.name() << " is installed, and served nothing";
        std::printf("%s served nothing: %s\n", target.name().c_str(), target.excuse.c_str());
      }
      for (const std::string& op : flags.ops) {
        const Target::Tally tally = target.tallies[op];
        EXPECT_GT(tally.served, tally.offered / 10)
            << target.name() << " served too few of " << tally.offered << " " << op << " calls";
      }
    }
  }
};

int run_suite(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  std::for_each(argv + 1, argv + argc, read_flag);
  filter_by_operation();
  find_targets();
  if (targets().empty()) {
    std::puts(text("no device matches --device={}", flags.device).c_str());
    return flags.device == "gpu" ? kSkipped : 1;
  }
  testing::AddGlobalTestEnvironment(new FairShare);
  const int status = RUN_ALL_TESTS();
  targets().clear();  // Streams must go before the HIP runtime does.
  return status;
}

}  // namespace

std::deque<Target>& targets() {
  static std::deque<Target> all;
  return all;
}

int64_t scaled(int64_t usual, int64_t small) { return flags.small ? small : usual; }

std::vector<uint64_t> seeds() {
  std::vector<uint64_t> all(flags.seeds.value_or(scaled(64, 16)));
  std::iota(all.begin(), all.end(), flags.first_seed);
  return all;
}

void verify_trial(Trial& trial, const std::source_location& where) {
  for (Target& target : targets()) {
    const std::string fault = target.fault(trial);
    if (fault.empty()) continue;
    ADD_FAILURE_AT(where.file_name(), static_cast<int>(where.line()))
        << target.name() << ": " << fault << "\n"
        << trial.description();
  }
}

void shrink_to_budget(Random& random, std::initializer_list<int64_t*> sizes, int64_t factor) {
  const int64_t multiply_adds = scaled(8'000'000, 300'000);
  while (true) {
    int64_t product = 1;
    for (const int64_t* size : sizes) product *= *size;
    if (product == 1 || product * factor <= multiply_adds) return;
    int64_t* size = random.among(sizes);
    *size = (*size + 1) / 2;
  }
}

}  // namespace rocd::suite

int main(int argc, char** argv) {
  try {
    return rocd::suite::run_suite(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
