#include "cli/tuning_text.hpp"

#include "cli/output.hpp"

namespace rocd::cli {
namespace {

std::string duration_text(double nanoseconds) {
  if (nanoseconds < 1e6) return text("{:.4g} us", nanoseconds / 1e3);
  return nanoseconds < 1e9 ? text("{:.4g} ms", nanoseconds / 1e6)
                           : text("{:.4g} s", nanoseconds / 1e9);
}

std::string contender_name(JsonView contender) {
  const std::string& variant = contender["variant"].string();
  return contender["provider"].string() + (variant.empty() ? "" : text(" ({})", variant));
}

}  // namespace

void print_tuning(JsonView tuning, std::string_view indent) {
  const std::string inner = text("{}  ", indent);
  const std::string& name = tuning["class"].string();
  print_line(text("{}{}", indent, name.empty() ? tuning["file"].string() : name));
  Table rows;
  double by_default = 0;
  for (JsonView contender : tuning["contenders"].items()) {
    if (contender["median_ns"].is_null()) continue;
    const auto time = [&](const char* key) {
      return std::max(static_cast<double>(contender[key].integer()), 1.0);
    };
    const double median = time("median_ns");
    if (rows.empty()) by_default = median;
    rows.push_back({contender["winner"].flag() ? "winner" : "", contender_name(contender),
                    duration_text(median),
                    text("+-{:.0f}%", 50 * (time("high_ns") - time("low_ns")) / median),
                    rows.empty() ? "default" : text("{:.2f}x", by_default / median),
                    contender["variant"].string().empty() ? contender["path"].string() : ""});
  }
  print_table(rows, inner);
  for (JsonView contender : tuning["contenders"].items()) {
    print_reason(contender["reason"], inner, contender_name(contender) + " is out: ");
  }
  print_reason(tuning["reason"], inner, "not followed: ");
}

}  // namespace rocd::cli
