#include <unistd.h>

#include <cerrno>
#include <map>
#include <set>

#include "cases/problem_text.hpp"
#include "cases/record.hpp"
#include "cli/commands.hpp"
#include "cli/common_flags.hpp"
#include "cli/files.hpp"
#include "cli/output.hpp"
#include "cli/placement.hpp"
#include "cli/report_text.hpp"

namespace rocd::cli {
namespace {

void print_tune_json(const Json& results) {
  print_json(Json{{"schema", kSchema}, {"results", results}});
}

std::string device_title(JsonView result) {
  return text("{} ({})", result["device"].string(), result["arch"].string());
}

/// Tunes one problem after another. One that fails does not stop the rest.
class TuningRun {
 public:
  explicit TuningRun(const Options& options) : options_(options) {}

  void add_file(const std::string& path) {
    attempt(path, [&] {
      if (is_in_words(path)) return add_call(path, path, impl::read_problem_text);
      const std::string content = read_call_file(path);
      if (!impl::is_record_file(content)) {
        return add_call(path, content, [](std::string_view file, rocd_device device) {
          return impl::read_case(file, device).call;
        });
      }
      int number = 0;
      for (const std::string& line : impl::split(content, '\n')) {
        const std::string source = text("{}:{}", path, ++number);
        if (!impl::trim(line).empty()) attempt(source, [&] { add_record(source, line); });
      }
    });
  }

  [[nodiscard]] Exit finish() const {
    if (options_.json) print_tune_json(results_);
    return exit_;
  }

 private:
  template <class Step>
  void attempt(const std::string& source, const Step& step) {
    try {
      step();
    } catch (const Error& error) {
      add_failure(source, failure_of(error));
    } catch (const impl::Error& error) {
      add_failure(source, failure_of(error));
    }
  }

  void add_failure(const std::string& source, const Failure& failure) {
    print_failure({failure.exit, text("{}: {}", source, failure.message)}, /*as_json=*/false);
    results_.push_back({{"source", source}, {"error", failure_json(failure)}});
    exit_ = std::max(exit_, failure.exit);
  }

  /// 0 threads means the usual number.
  const Context& context_with(int32_t threads) {
    rocd_context_options settings = context_options(options_);
    settings.num_threads = threads;
    settings.record = "";
    return contexts_.try_emplace(threads, settings).first->second;
  }

  void add_call(const std::string& source, std::string_view content,
                impl::CallSpec (*read)(std::string_view, rocd_device)) {
    const Context& context = context_with(0);
    const rocd_device device = select_device(context, options_).device;
    measure(source, context, device, read(content, device));
  }

  /// The kind of device that the problem was met on, unless --device says otherwise.
  rocd_device device_for(JsonView record) {
    const std::string& arch = record["arch"].string();
    if (!options_.device.empty()) return select_device(context_with(0), options_).device;
    if (arch == "cpu") return cpu;
    for (const rocd_device_info& info : context_with(0).devices()) {
      if (impl::field_text(info.arch) == arch) return info.device;
    }
    fail(ROCD_RUNTIME_ERROR,
         "it was recorded on a {}, and there is none here; choose a "
         "device with --device",
         quote(arch));
  }

  /// Results hold for one number of threads, so use the run's, unless there are fewer here or the
  /// user has chosen.
  int32_t threads_for(JsonView record, rocd_device device) {
    const int64_t recorded = record["threads"].integer();
    const bool applies = device.type == ROCD_DEVICE_CPU && recorded > 0 &&
                         recorded < context_with(0).devices().back().compute_units &&
                         !impl::environment_variable("ROCM_DISPATCH_NUM_THREADS");
    return applies ? static_cast<int32_t>(recorded) : 0;
  }

  void add_record(const std::string& source, const std::string& line) {
    const Json record = impl::parse_record(line);
    const rocd_device device = device_for(record);
    measure(source, context_with(threads_for(record, device)), device,
            impl::read_record(record, device));
  }

  void measure(const std::string& source, const Context& context, rocd_device device,
               impl::CallSpec call) {
    const Placement buffers = place_tensors(context, device, call);
    const rocd_tune_options how{sizeof how, options_.dry_run ? uint32_t{ROCD_TUNE_DRY_RUN} : 0,
                                options_.seconds.value_or(0)};
    char* json = nullptr;
    rocd::check(rocd_tune(context.get(), call.op, call.args(), nullptr, &how, &json));
    Json sourced = {{"source", source}};
    sourced.update(parse_json(detail::take_text(json), "the timings"));
    sourced.erase("schema");
    const JsonView result = sourced;
    const JsonView not_stored = result["tuning"]["reason"];
    if (!not_stored.is_null() && not_stored["code"].string() != "tuning_kept") {
      exit_ = std::max(exit_, Exit::failed);
    }
    if (!options_.json) {
      print_line(text("{}: {} on {}", source, result["problem"].string(), device_title(result)));
      print_tuning(result["tuning"], "  ");
      finish_output();
    }
    results_.push_back(std::move(sourced));
  }

  const Options& options_;
  std::map<int32_t, Context> contexts_;
  Json results_ = Json::array();
  Exit exit_ = Exit::fine;
};

/// Like devices share their results, which are listed once.
Json stored_results(const Options& options) {
  const Context context = open_context(options);
  const std::string wanted = device_name(select_device(context, options).device);
  const Json machine = parse_json(context.describe(), "the description");
  Json results = Json::array();
  std::set<std::string> files;
  for (JsonView device : JsonView(machine)["devices"].items()) {
    if (!options.device.empty() && device["id"].string() != wanted) continue;
    for (JsonView tuning : device["tunings"].items()) {
      const std::string& file = tuning["file"].string();
      if (!file.empty() && !files.insert(file).second) continue;
      results.push_back(
          {{"device", *device["id"]}, {"arch", *device["arch"]}, {"tuning", *tuning}});
    }
  }
  return results;
}

/// They would be ignored, and `--clear --provider NAME` would remove more than it seems to.
void reject_measuring_flags(const Options& options) {
  if (options.clear && options.dry_run) {
    reject("--clear has no dry run; --list shows what it removes");
  }
  const char* mode = options.clear ? "--clear" : "--list";
  if (!options.provider.empty()) reject("{} covers every provider, and takes no --provider", mode);
  if (options.seconds) reject("{} measures nothing, and takes no --seconds", mode);
  if (options.dry_run) reject("{} measures nothing, and takes no --dry-run", mode);
}

Exit list_or_clear(const Options& options) {
  const Json results = stored_results(options);
  for (JsonView result : results) {
    const std::string& file = result["tuning"]["file"].string();
    if (options.clear && file.empty()) reject("a snapshot's results cannot be removed");
    if (options.clear && unlink(file.c_str()) != 0 && errno != ENOENT) {
      const std::string cause = impl::error_text(errno);
      fail(ROCD_RUNTIME_ERROR, "cannot remove {}: {}", quote(file), cause);
    }
    if (options.clear || options.json) continue;
    print_line(text("{} on {}", result["tuning"]["problem"].string(), device_title(result)));
    print_tuning(result["tuning"], "  ");
  }
  if (options.json) {
    print_tune_json(results);
  } else {
    print_line(text("tuning results {}: {}", options.clear ? "removed" : "stored", results.size()));
  }
  return Exit::fine;
}

}  // namespace

Exit tune(const Options& options) {
  const int modes =
      (options.list ? 1 : 0) + (options.clear ? 1 : 0) + (options.files.empty() ? 0 : 1);
  if (modes != 1) reject("tune takes cases, problems or record files, or --list, or --clear");
  if (options.files.empty()) {
    reject_measuring_flags(options);
    return list_or_clear(options);
  }
  if (options.seconds && !(*options.seconds > 0)) {
    reject("--seconds is {}, expected more than 0", *options.seconds);
  }
  TuningRun tuning(options);
  for (const std::string& path : options.files) tuning.add_file(path);
  return tuning.finish();
}

}  // namespace rocd::cli
