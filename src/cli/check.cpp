#include <algorithm>
#include <map>

#include "cli/commands.hpp"
#include "cli/common_flags.hpp"
#include "cli/output.hpp"

namespace rocd::cli {
namespace {

/// One table for each library on each device, in which types with the same outcome share a row.
void print_results(const std::vector<JsonView>& results) {
  std::map<std::string, Table> libraries;
  for (JsonView result : results) {
    const std::string library = join_present(
        {result["device"].string(), result["provider"].string(), result["path"].string()}, "  ");
    add_or_merge(libraries[library], {result["op"].string(), result["type"].string(),
                                      result["outcome"].string(), result["message"].string()});
  }
  for (const auto& [library, rows] : libraries) {
    print_line(library);
    print_table(rows, "  ");
  }
}

}  // namespace

Exit check(const Options& options) {
  const Context context = open_context(options);
  const rocd_device device = select_device(context, options).device;
  const Json report = parse_json(
      context.check_providers(options.device.empty() ? nullptr : &device, single_provider(options)),
      "the report");
  const std::vector<JsonView> results = JsonView(report)["results"].items();
  const auto count = [&](std::string_view outcome) {
    return std::ranges::count_if(
        results, [&](JsonView result) { return result["outcome"].string() == outcome; });
  };
  if (options.json) {
    print_json(report);
  } else {
    print_results(results);
    print_line(text("{} passed, {} failed, {} declined", count("passed"), count("failed"),
                    count("declined")));
  }
  return count("passed") > 0 && count("failed") == 0 ? Exit::fine : Exit::failed;
}

}  // namespace rocd::cli
