#include <cstdio>

#include "provision/console.hpp"
#include "provision/documents.hpp"
#include "provision/program/command.hpp"

namespace rocd::impl::provision {
namespace {

constexpr int kSchema = 1;

const char* name_of(State state) {
  switch (state) {
    case State::kWanted:
      return "would_install";
    case State::kInstalled:
      return "installed";
    case State::kUnwanted:
      return "would_remove";
    case State::kRemoved:
      return "removed";
    case State::kDamaged:
      return "damaged";
    default:
      return "present";
  }
}

void print_line(const std::string& line) { std::puts(printable(line).c_str()); }

void print_document(const Json& json) { std::puts(dump(json).c_str()); }

void print_outcome(const Outcome& outcome, const Report& report, const Options& options) {
  constexpr std::size_t kMostDamageShown = 10;
  std::string state = name_of(outcome.state);
  std::ranges::replace(state, '_', ' ');
  print_line(text("{:<13} {}", state,
                  outcome.entry.empty()
                      ? text("{} {}", outcome.package.name, outcome.package.version)
                      : text("{}/{}", report.store, outcome.entry)));
  for (std::size_t i = 0; i < std::min(outcome.damage.size(), kMostDamageShown); ++i) {
    print_line("  " + outcome.damage[i]);
  }
  if (outcome.damage.size() > kMostDamageShown) {
    print_line(text("  and {} more", outcome.damage.size() - kMostDamageShown));
  }
  if (!options.install.dry_run || outcome.state == State::kUnwanted) return;
  for (const Archive& archive : outcome.package.archives) {
    print_line(text("  {:<64}  {}", archive.sha256.empty() ? "unpinned" : archive.sha256,
                    address_of(archive, options.install.network)));
  }
}

void print_release(const Release& release) {
  std::vector<std::string> needs = {release.cpu};
  if (!release.os.empty()) needs.push_back(release.os);
  if (const auto hip = release.hip_versions(); !hip.empty()) needs.push_back("HIP " + join(hip));
  print_line(text("{:<13} {:<22} {}", "available", text("{}={}", release.name, release.version),
                  join(needs, "; ")));
}

Json outcome_json(const Outcome& outcome, const Report& report, const Options& options) {
  Package package = outcome.package;
  for (Archive& archive : package.archives)
    archive.url = address_of(archive, options.install.network);
  Json json = package_json(package);
  json["state"] = name_of(outcome.state);
  json["path"] = outcome.entry.empty() ? Json() : Json(text("{}/{}", report.store, outcome.entry));
  if (!outcome.damage.empty()) json["damage"] = outcome.damage;
  return json;
}

Json release_json(const Release& release) {
  return {{"name", release.name},
          {"version", release.version},
          {"cpu", release.cpu},
          {"os", release.os.empty() ? Json() : Json(release.os)},
          {"hip", release.hip_versions()},
          {"archs", release.archs()},
          {"source", release.source}};
}

}  // namespace

void print_text(const Report& report, const Options& options) {
  for (const Preinstalled& copy : report.preinstalled) print_line("preinstalled  " + copy.path);
  for (const Outcome& outcome : report.outcomes) print_outcome(outcome, report, options);
  if (report.outcomes.empty() && report.preinstalled.empty()) {
    const std::vector<std::string>& names = options.request.components;
    print_line(names.empty() ? text("{:<13} {}", "nothing in", report.store)
                             : text("no {} in {}", join(names, " or "), report.store));
  }
  for (const Release& release : report.available) print_release(release);
}

void print_json(const Report& report, const Options& options) {
  Json packages = Json::array();
  for (const Preinstalled& copy : report.preinstalled) {
    packages.push_back({{"name", copy.name}, {"state", "preinstalled"}, {"path", copy.path}});
  }
  for (const Outcome& outcome : report.outcomes) {
    packages.push_back(outcome_json(outcome, report, options));
  }
  Json json = {{"schema", kSchema},
               {"store", report.store},
               {"packages", packages},
               {"warnings", warnings_so_far()}};
  if (options.list) json["available"] = Json::array();
  for (const Release& release : report.available)
    json["available"].push_back(release_json(release));
  print_document(json);
}

void print_json_error(bool is_bad_input, std::string_view message) {
  const Json error = {{"code", is_bad_input ? "bad_input" : "failed"},
                      {"status", nullptr},
                      {"message", std::string(message)}};
  print_document({{"schema", kSchema}, {"error", error}});
}

}  // namespace rocd::impl::provision
