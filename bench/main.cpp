#include <benchmark/benchmark.h>
#include <regex.h>

#include <charconv>
#include <cstring>
#include <fstream>

#include "ops/problem.hpp"
#include "report.hpp"

namespace rocd::bench {
namespace {

constexpr const char* kUsage = R"(usage: rocm_dispatch_bench [options]
  --device cpu|gpu:N   default: the recommended one. On a GPU, every provider is timed
  --provider NAME      only this provider may serve
  --filter REGEX       only the cases whose names match, and what they are compared with
  --list               print the cases, each with its peers
  --quick              one case of each family, in 3 rounds
  --rounds N           the samples behind each median; default: 15
  --small              tiny shapes, for an emulator or a test. The timings mean nothing
  --peers PYTHON       time the CPU's peers too, as found by this interpreter
  --avx2               hold the library and the peers to AVX2
  --json FILE          also write the table and every sample there
  --benchmark_...      Google Benchmark's flags, which --benchmark_help lists. With
                       --benchmark_format, its report takes the place of the table
Exits with 1 if a call fails or a result is wrong, and with 2 on bad usage.
)";

struct Options {
  std::string device, filter, json;
  Rules rules;
  std::vector<std::string> for_google;
  bool help = false, list = false, quick = false, small = false, avx2 = false;
};

int parse_rounds(const std::string& typed) {
  int rounds = 0;
  const char* end = typed.data() + typed.size();
  if (std::from_chars(typed.data(), end, rounds).ptr != end || rounds < 1)
    throw std::invalid_argument("--rounds is '" + typed + "'; it must be a positive number");
  return rounds;
}

// What follows --benchmark_NAME=, the last time that it is given.
std::optional<std::string> google_flag(const Options& options, const std::string& name) {
  std::optional<std::string> value;
  for (const std::string& flag : options.for_google) {
    if (flag.starts_with("--benchmark_" + name)) value = flag.substr(flag.find('=') + 1);
  }
  return value;
}

Options parse(int argc, char** argv) {
  Options options;
  std::string rounds;
  const std::map<std::string_view, std::string*> valued{
      {"--device", &options.device}, {"--provider", &options.rules.provider},
      {"--filter", &options.filter}, {"--peers", &options.rules.python},
      {"--json", &options.json},     {"--rounds", &rounds}};
  const std::map<std::string_view, bool*> switches{{"--help", &options.help},
                                                   {"--list", &options.list},
                                                   {"--quick", &options.quick},
                                                   {"--small", &options.small},
                                                   {"--avx2", &options.avx2}};
  for (int i = 1; i < argc; ++i) {
    const std::string argument = argv[i];
    const size_t equals = argument.find('=');
    if (const auto flag = valued.find(argument.substr(0, equals)); flag != valued.end()) {
      if (equals == argument.npos && i + 1 == argc)
        throw std::invalid_argument(argument + " needs a value");
      *flag->second = equals == argument.npos ? argv[++i] : argument.substr(equals + 1);
    } else if (argument.starts_with("--benchmark_")) {
      options.for_google.push_back(argument == "--benchmark_help" ? "--help" : argument);
    } else if (switches.contains(argument)) {
      *switches.at(argument) = true;
    } else {
      throw std::invalid_argument("unknown argument '" + argument + "'; see --help");
    }
  }
  if (options.quick) options.rules.rounds = 3;
  rounds = google_flag(options, "repetitions").value_or(rounds);
  if (!rounds.empty()) options.rules.rounds = parse_rounds(rounds);
  return options;
}

// Our defaults come first, so that the user's flags override them.
void initialize_google_benchmark(const Options& options) {
  // It keeps a pointer to the first.
  static std::vector<std::string> flags = {
      "rocm_dispatch_bench", "--benchmark_enable_random_interleaving=true",
      "--benchmark_repetitions=" + std::to_string(options.rules.rounds),
      std::string("--benchmark_min_time=") + (options.small ? "0.0005" : "0.04") + ROCD_SECONDS};
  flags.insert(flags.end(), options.for_google.begin(), options.for_google.end());
  std::vector<char*> argv(flags.size());
  std::ranges::transform(flags, argv.begin(), [](std::string& flag) { return flag.data(); });
  int argc = static_cast<int>(argv.size());
  benchmark::Initialize(&argc, argv.data());
  if (argc > 1) throw std::invalid_argument(std::string("unknown argument '") + argv[1] + "'");
}

rocd_device_info choose_device(const std::vector<rocd::DeviceInfo>& devices,
                               const std::string& wanted) {
  std::string names;
  for (const rocd_device_info& info : devices) {
    if (wanted.empty() ? (info.flags & ROCD_DEVICE_RECOMMENDED) != 0
                       : wanted == impl::device_name(info.device))
      return info;
    names += " " + impl::device_name(info.device);
  }
  throw std::invalid_argument("no device '" + wanted + "'; this machine has" + names);
}

// <regex> would double the time to compile this file.
bool matches(const std::string& pattern, const std::string& name) {
  regex_t compiled;
  if (regcomp(&compiled, pattern.c_str(), REG_EXTENDED | REG_NOSUB) != 0)
    throw std::invalid_argument("--filter '" + pattern + "' is not a regular expression");
  const bool found = regexec(&compiled, name.c_str(), 0, nullptr, 0) == 0;
  regfree(&compiled);
  return found;
}

Context avx2_context() {
  const std::string pack = cpu_pack(Context(), "x86-64-v3");
  if (pack.empty())
    throw std::invalid_argument("--avx2 needs the x86-64-v3 kernels, and a CPU that runs them");
  return Context({.lib_path = pack.c_str()});
}

int measure(const Target& target, const rocd_device_info& device, const Options& options,
            const Cases& cases, const std::function<bool(const Case&)>& is_chosen) {
  const std::string listing = google_flag(options, "list_tests").value_or("false");
  const bool shows_table =
      !google_flag(options, "format") && (listing == "false" || listing == "0");
  if (!shows_table && !options.json.empty())
    throw std::invalid_argument(
        "--json holds the table; with Google's report, use --benchmark_out");
  // Tried first, so that a bad path costs no run. An earlier result stays until there is a new one.
  if (!options.json.empty() && !std::ofstream(options.json, std::ios::app))
    throw std::invalid_argument("cannot write " + options.json + ": " + std::strerror(errno));

  Comparison comparison(target, options.rules);
  comparison.add(cases, is_chosen);
  initialize_google_benchmark(options);
  for (const auto& [label, value] : describe_run(target, device, options.rules, comparison))
    benchmark::AddCustomContext(label, value);
  if ((shows_table ? comparison.collect() : benchmark::RunSpecifiedBenchmarks()) == 0)
    throw std::invalid_argument("no benchmark matches; see --benchmark_list_tests");
  const int status = comparison.any_failed() ? 1 : 0;
  if (!shows_table) return status;

  const bool is_standard = target.is_cpu() && !target.small;
  const Header header = describe_run(target, device, options.rules, comparison);
  const std::vector<Row> rows = make_rows(comparison, is_standard);
  print_table(header, rows);
  if (options.json.empty()) return status;

  const bool publishable = is_standard && std::ranges::all_of(cases, is_chosen) &&
                           options.for_google.empty() && !options.rules.python.empty() &&
                           status == 0;
  const std::string json = to_json(header, comparison, rows, publishable);
  if (!(std::ofstream(options.json) << json << '\n').flush())
    throw std::runtime_error("cannot write " + options.json + ": " + std::strerror(errno));
  return status;
}

int run(Options options) {
  if (options.help) return std::fputs(kUsage, stdout) < 0 ? 1 : 0;
  const Context context = options.avx2 ? avx2_context() : Context();
  const std::vector<rocd::DeviceInfo> devices = context.devices();
  const rocd_device_info device = choose_device(devices, options.device);
  Target target{.context = context,
                .device = device.device,
                .cpu_threads = devices.back().compute_units,
                .small = options.small,
                .avx2 = options.avx2};

  Cases cases;
  for (const auto add :
       {add_attention, add_gemm, add_four_bit, add_weights, add_dispatch, add_limits})
    add(cases, target);
  const auto is_chosen = [&](const Case& test) {
    return (test.quick || !options.quick) && matches(options.filter, test.name);
  };
  if (std::ranges::none_of(cases, is_chosen))
    throw std::invalid_argument("no case matches '" + options.filter + "'; see --list");
  if (options.list) {
    for (const Case& test : cases) {
      std::vector<std::string> words =
          target.is_cpu() ? peers_of(test) : std::vector<std::string>();
      words.insert(words.begin(), test.name);
      if (is_chosen(test)) std::puts(impl::join(words, " ").c_str());
    }
    return 0;
  }
  if (target.is_cpu()) return measure(target, device, options, cases, is_chosen);

  const Stream stream(context, target.device);  // This loads HIP.
  const HipTimer timer(hip_runtime_path(context), target.device.id, stream.get());
  target.stream = stream.get();
  target.hip_timer = &timer;
  options.rules.python.clear();
  if (options.rules.provider.empty()) options.rules.providers = providers_of(context);
  return measure(target, device, options, cases, is_chosen);
}

}  // namespace
}  // namespace rocd::bench

int main(int argc, char** argv) {
  if (argc > 1 && argv[1] == std::string_view(rocd::bench::kFreshProcessFlag))
    return rocd::bench::measure_in_this_process({argv + 2, argv + argc});
  try {
    return rocd::bench::run(rocd::bench::parse(argc, argv));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "rocm_dispatch_bench: %s\n", error.what());
    return dynamic_cast<const std::invalid_argument*>(&error) ? 2 : 1;
  }
}
