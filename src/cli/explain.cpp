#include "cli/commands.hpp"
#include "cli/common_flags.hpp"
#include "cli/files.hpp"
#include "cli/output.hpp"
#include "cli/report_text.hpp"

namespace rocd::cli {
namespace {

std::string identity(JsonView library) {
  return join_present(
      {library["provider"].string(), library["version"].string(), library["path"].string()}, " ");
}

void print_candidate(JsonView candidate) {
  const std::string& origin = candidate["origin"].string();
  print_line(text("  {}  {}{}", candidate["accepted"].flag() ? "accepted" : "rejected",
                  identity(candidate), origin.empty() ? "" : text(" ({})", origin)));
  constexpr std::string_view kIndent = "            ";
  print_reason(candidate["reason"], kIndent);
  for (JsonView note : candidate["notes"].items()) print_reason(note, kIndent, "note: ");
}

void print_explanation(JsonView explanation) {
  JsonView chosen = explanation["chosen"];
  print_table(
      {{"call:", explanation["problem"].string()},
       {"device:", text("{} ({})", explanation["device"].string(), explanation["arch"].string())},
       {"chosen:", chosen.is_null() ? "nothing can serve this call" : identity(chosen)}},
      "");
  if (chosen["provisional"].flag()) print_line("         provisional: not yet loaded and tried");
  if (chosen["tuned"].flag()) print_line("         tuning decided");
  if (JsonView tuning = explanation["tuning"]; !tuning.is_null()) {
    print_line();
    print_line(text("tuning{}:", tuning["problem"].string().empty()
                                     ? ""
                                     : ", on " + tuning["problem"].string()));
    print_tuning(tuning, "  ");
  }
  print_line();
  print_line("candidates:");
  for (JsonView candidate : explanation["candidates"].items()) print_candidate(candidate);
}

}  // namespace

Exit explain(const Options& options) {
  const Context context = open_context(options);
  const rocd_device device = select_device(context, options).device;
  std::string file;
  const impl::CallSpec call = read_call(options.case_path, device, file).call;

  char* json = nullptr;
  rocd::check(rocd_explain(context.get(), call.op, call.args(), &json));
  const Json explanation = parse_json(detail::take_text(json), "the explanation");
  options.json ? print_json(explanation) : print_explanation(explanation);
  return explanation.at("chosen").is_null() ? Exit::failed : Exit::fine;
}

}  // namespace rocd::cli
