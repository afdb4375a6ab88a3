#include <algorithm>
#include <string_view>

#include "openblas.hpp"
#include "runner.hpp"

namespace rocd::bench {
namespace {

constexpr const char* kUsage = R"(usage: rocm_dispatch_bench [options] [Google Benchmark's options]
  --device cpu|gpu:N     default: the recommended one
  --provider NAME        only this provider may serve
  --openblas-core NAME   the peer's kernels, such as Haswell; default: the widest that run here
  --quick                one shape of each family, briefly
Exits with 1 if a call fails or a result is wrong, and with 2 on bad usage.

)";

struct Options {
  std::string device, provider, openblas_core;
  bool quick = false;
  bool console = true;
  std::vector<std::string> others;
};

Options parse(int argc, char** argv) {
  Options options;
  const std::map<std::string_view, std::string*> valued{
      {"--device", &options.device},
      {"--provider", &options.provider},
      {"--openblas-core", &options.openblas_core}};
  for (int i = 1; i < argc; ++i) {
    const std::string_view argument = argv[i];
    const size_t equals = argument.find('=');
    if (const auto flag = valued.find(argument.substr(0, equals)); flag != valued.end()) {
      if (equals == argument.npos && i + 1 == argc)
        throw std::invalid_argument(std::string(argument) + " needs a value");
      *flag->second = equals == argument.npos ? argv[++i] : argument.substr(equals + 1);
    } else if (argument == "--quick") {
      options.quick = true;
    } else {
      if (argument == "--help") std::fputs(kUsage, stdout);
      if (argument.starts_with("--benchmark_format="))
        options.console = argument.ends_with("=console");
      options.others.emplace_back(argument);
    }
  }
  return options;
}

std::string name_of(rocd_device device) {
  return device.type == ROCD_DEVICE_CPU ? "cpu" : "gpu:" + std::to_string(device.id);
}

rocd_device_info choose_device(const std::vector<rocd_device_info>& devices,
                               const std::string& wanted) {
  std::string names;
  for (const rocd_device_info& info : devices) {
    if (wanted.empty() ? (info.flags & ROCD_DEVICE_RECOMMENDED) != 0
                       : wanted == name_of(info.device))
      return info;
    names += " " + name_of(info.device);
  }
  throw std::invalid_argument("no device '" + wanted + "'; this machine has" + names);
}

// Google Benchmark takes the last of a repeated flag, so the user's own come after the defaults.
void start_google_benchmark(char* program, Options& options) {
  if (options.quick)
    options.others.insert(options.others.begin(), "--benchmark_min_time=0.15" ROCD_MIN_TIME_UNIT);
  std::vector<char*> arguments{program};
  for (std::string& other : options.others) arguments.push_back(other.data());
  int count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data());
  if (count > 1)
    throw std::invalid_argument(std::string("unknown argument '") + arguments[1] + "'; see --help");
}

int run(int argc, char** argv) {
  Options options = parse(argc, argv);
  start_google_benchmark(argv[0], options);

  const std::vector<rocd_device_info> devices = Context().devices();
  const rocd_device_info device = choose_device(devices, options.device);
  const Target target{.device = device.device,
                      .provider = options.provider.empty() ? nullptr : options.provider.c_str(),
                      .cpu_threads = devices.back().compute_units};
  benchmark::AddCustomContext("device",
                              name_of(device.device) + ", " + device.arch + ", " + device.name);
  std::optional<OpenBlas> openblas;
  if (target.is_cpu()) {
    openblas = OpenBlas::load(options.openblas_core, target.cpu_threads);
    benchmark::AddCustomContext("threads", std::to_string(target.cpu_threads));
    benchmark::AddCustomContext(
        "peer", openblas ? openblas->describe() : "none: libopenblas.so.0 was not found");
  }

  Cases cases;
  add_gemm(cases, target, openblas ? &*openblas : nullptr);
  add_attention(cases, target);
  add_four_bit(cases, target);
  add_dispatch(cases, target);
  if (options.quick) std::erase_if(cases, [](const Case& test) { return !test.quick; });

  Runner runner(std::move(cases));
  if (benchmark::RunSpecifiedBenchmarks() == 0) return 2;
  runner.print_table(options.console ? stdout : stderr);
  return runner.any_failed() ? 1 : 0;
}

}  // namespace
}  // namespace rocd::bench

int main(int argc, char** argv) {
  try {
    return rocd::bench::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "rocm_dispatch_bench: %s\n", error.what());
    return dynamic_cast<const std::invalid_argument*>(&error) ? 2 : 1;
  }
}
