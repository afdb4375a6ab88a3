#include "table.hpp"

#include <cstdio>

namespace rocd::bench {
namespace {

std::string three_digits(double value) {
  return text("{:.{}f}", value, value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2);
}

std::string duration(double seconds) {
  return seconds < 1e-5 ? three_digits(seconds * 1e9) + " ns" : three_digits(seconds * 1e3) + " ms";
}

// A contender's result at a case.
struct Score {
  const Entry& entry;
  const Contender& contender;

  bool exists() const { return !contender.seconds.empty(); }

  // Per second. Where the metric is a time, the unit of work is a call.
  double speed() const {
    const Metric metric = entry.test->metric;
    const double work = metric == Metric::kFlops   ? entry.workload->flops
                        : metric == Metric::kBytes ? entry.workload->bytes
                                                   : 1;
    return work / contender.median();
  }

  std::string str() const {
    if (!exists()) return "";
    if (entry.test->metric == Metric::kFlops) return three_digits(speed() / 1e9) + " GFLOP/s";
    if (entry.test->metric == Metric::kBytes) return three_digits(speed() / 1e9) + " GB/s";
    return duration(contender.median());
  }
};

void add_note(Row& row, const std::string& note) {
  if (!note.empty()) row.note += (row.note.empty() ? "" : "; ") + note;
}

Row own_row(const Comparison& comparison, const Entry& entry, bool with_targets) {
  const Case& test = *entry.test;
  const Score own{entry, entry.own};
  Row row{
      .name = test.name, .served_by = entry.own.name, .speed = own.str(), .note = entry.own.note};
  if (!own.exists()) return row;
  if (const Entry* limit = comparison.find(test.limit); limit && Score{*limit, limit->own}.exists())
    row.share = text("{:.0f}%", 100 * own.speed() / Score{*limit, limit->own}.speed());
  if (test.shows_workspace) {
    const double megabytes = static_cast<double>(entry.own.workspace_bytes) / 1e6;
    add_note(row, "workspace " + three_digits(megabytes) + " MB");
  }
  for (const auto& [name, count] : entry.workload->counts)
    add_note(row, text("{} {:g}", name, count));
  if (with_targets && test.most_seconds > 0) {
    row.goal = duration(test.most_seconds);
    if (entry.own.median() > test.most_seconds) add_note(row, "short");
  }
  return row;
}

void compare(Row& row, const Score& own, const Score& other, double target) {
  const bool is_overhead = own.entry.test->metric == Metric::kOverhead;
  row.its_speed = other.str();
  if (other.contender.note != own.contender.note) add_note(row, other.contender.note);
  if (target > 0) row.goal = is_overhead ? text("{:+.0f} ns", target * 1e9) : text("{:g}x", target);
  if (!own.exists() || !other.exists()) return;
  if (is_overhead) {
    const double overhead = own.contender.median() - other.contender.median();
    row.comparison = text("{:+.0f} ns", overhead * 1e9);
    if (target > 0 && overhead > target) add_note(row, "short");
    return;
  }
  row.ratio = own.speed() / other.speed();
  row.comparison = three_digits(*row.ratio) + "x";
  if (target > 0) row.target = target;
  if (*row.ratio < target) add_note(row, "short");
}

// The comparison with the fastest of the contenders of those names, with the rest in a note.
std::optional<Row> against_fastest(Row row, const Entry& entry,
                                   const std::vector<std::string>& names, double target) {
  const Contender* fastest = nullptr;
  const auto is_named = [&](const Contender& c) { return std::ranges::count(names, c.name) > 0; };
  for (const Contender& other : entry.others) {
    if (!is_named(other) || !other.takes_part()) continue;
    if (fastest == nullptr || (!other.seconds.empty() &&
                               (fastest->seconds.empty() || other.median() < fastest->median())))
      fastest = &other;
  }
  if (fastest == nullptr) return std::nullopt;
  row.against = fastest->name;
  compare(row, {entry, entry.own}, {entry, *fastest}, target);
  for (const Contender& other : entry.others) {
    if (is_named(other) && other.takes_part() && &other != fastest)
      add_note(row, other.name + " " + Score{entry, other}.str() + other.note);
  }
  return row;
}

void add_rows(std::vector<Row>& rows, const Comparison& comparison, const Entry& entry,
              bool with_targets) {
  const Row own = own_row(comparison, entry, with_targets);
  const std::size_t first = rows.size();
  for (const Rival& rival : entry.test->rivals) {
    const double target = with_targets ? rival.target : 0;
    if (const Entry* other = comparison.find(rival.name); other && !other->own.enter) {
      rows.push_back(own);
      rows.back().against = rival.name;
      compare(rows.back(), {entry, entry.own}, {*other, other->own}, target);
    } else if (const std::optional<Row> row =
                   against_fastest(own, entry, peers_in(rival), target)) {
      rows.push_back(*row);
    }
  }
  for (const Contender& other : entry.others) {
    if (std::ranges::count(peers_of(*entry.test), other.name) == 0 && other.takes_part())
      rows.push_back(*against_fastest(own, entry, {other.name}, 0));
  }
  if (rows.size() == first) rows.push_back(own);
}

}  // namespace

std::vector<Row> make_rows(const Comparison& comparison, bool with_targets) {
  std::vector<Row> rows;
  for (const Entry& entry : comparison.entries()) {
    if ((entry.chosen && !entry.own.enter) || entry.own.failed)
      add_rows(rows, comparison, entry, with_targets);
  }
  return rows;
}

void print_table(const Header& header, const std::vector<Row>& rows) {
  for (const auto& [label, value] : header)
    std::printf("%-14s%s\n", (label + ":").c_str(), value.c_str());
  std::puts("");

  std::vector<std::array<std::string, kColumns.size()>> lines(1);
  std::ranges::copy(kColumns, lines[0].begin());
  for (const Row& row : rows) lines.push_back(row.cells());
  std::array<std::size_t, kColumns.size()> widths{};  // 0 for a column that no row fills.
  for (std::size_t column = 0; column < widths.size(); ++column) {
    for (std::size_t line = 1; line < lines.size(); ++line) {
      if (const std::size_t size = lines[line][column].size())
        widths[column] = std::max({widths[column], size, lines[0][column].size()});
    }
  }
  constexpr std::array kIsNumber{false, false, true, true, false, true, true, true, false};
  for (const auto& cells : lines) {
    std::string line;
    for (std::size_t column = 0; column < widths.size(); ++column) {
      if (widths[column] == 0) continue;
      const std::string padding(widths[column] - cells[column].size(), ' ');
      line += (kIsNumber[column] ? padding + cells[column] : cells[column] + padding) + "  ";
    }
    std::puts(line.substr(0, line.find_last_not_of(' ') + 1).c_str());
  }
}

}  // namespace rocd::bench
