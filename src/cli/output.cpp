#include "cli/output.hpp"

#include <algorithm>
#include <cstdio>
#include <rocm_dispatch/rocm_dispatch.hpp>

namespace rocd::cli {

void print_line(std::string_view line) { std::puts(printable(line).c_str()); }

void print_json(JsonView document) { std::puts(impl::dump(*document).c_str()); }

void add_or_merge(Table& rows, const Row& row) {
  const auto same = std::ranges::find_if(rows, [&](const Row& other) {
    return other[0] == row[0] && std::equal(row.begin() + 2, row.end(), other.begin() + 2);
  });
  if (same == rows.end()) return rows.push_back(row);
  (*same)[1] += " " + row[1];
}

void print_table(const Table& rows, std::string_view indent) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    std::string line(indent);
    for (std::size_t i = 0; i < row.size(); ++i) line += text("{:{}}  ", row[i], widths[i]);
    print_line(line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

void print_reason(JsonView reason, std::string_view indent, std::string_view label) {
  if (reason.is_null()) return;
  print_line(
      text("{}{}{} [{}]", indent, label, reason["message"].string(), reason["code"].string()));
  if (!reason["fix"].string().empty())
    print_line(text("{}fix: {}", indent, reason["fix"].string()));
}

std::string join_present(std::vector<std::string> pieces, std::string_view separator) {
  std::erase(pieces, "");
  return join(pieces, separator);
}

Failure failure_of(const std::exception& thrown) {
  const auto exit_for = [](rocd_status status) {
    return status == ROCD_INVALID_ARGUMENT ? Exit::bad_input : Exit::failed;
  };
  std::string message = thrown.what();
  if (const auto* library = dynamic_cast<const Error*>(&thrown)) {
    // The name of the function that failed means nothing to someone who typed a command.
    const std::size_t end = message.find(' ');
    if (message.starts_with("rocd_") && end != std::string::npos && message[end - 1] == ':') {
      message.erase(0, end + 1);
    }
    return {exit_for(library->status()), message, rocd_status_name(library->status())};
  }
  if (dynamic_cast<const std::bad_alloc*>(&thrown) != nullptr) message = "out of host memory";
  const auto* own = dynamic_cast<const impl::Error*>(&thrown);
  return {own != nullptr ? exit_for(own->status()) : Exit::failed, message};
}

Json failure_json(const Failure& failure) {
  return {{"code", failure.exit == Exit::bad_input ? "bad_input" : "failed"},
          {"status", failure.status != nullptr ? Json(failure.status) : Json()},
          {"message", failure.message}};
}

Exit print_failure(const Failure& failure, bool as_json) {
  std::vector<std::string> lines = impl::split(failure.message, '\n');
  for (std::string& line : lines) line = printable(line);
  std::fprintf(stderr, "rocm-dispatch: %s\n", join(lines, "\n").c_str());
  if (as_json) print_json(Json{{"schema", kSchema}, {"error", failure_json(failure)}});
  return failure.exit;
}

void finish_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    fail(ROCD_RUNTIME_ERROR, "cannot write to standard output");
  }
}

}  // namespace rocd::cli
