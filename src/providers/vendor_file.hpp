// Facts about a vendor's shared object that several providers go by.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <string>
#include <string_view>

#include "providers/provider.hpp"

namespace rocd::impl {

/// `stem`.so, its versioned names, a wheel's `stem`-1a2b3c4d.so, and any file that the user names
/// if it exports `symbol`.
Wanted library_named(const char* stem, const char* symbol);

/// 1.2 of "libfoo.so.1.2".
std::optional<Version> version_after_so(std::string_view name);

/// From the real file's name where that agrees with the SONAME, else from the SONAME alone.
Version library_version(const FoundFile& file);

/// The last release that a `library_version` can stand for. A wheel's file tells only the major.
Version newest_possible(const Version& version);

/// The row that holds for `version`, in a table whose rows each hold from their `since` up to the
/// next row's. The first row also stands for anything older.
template <class Table, class Row>
const Row& row_for(const Table& table, Version version, Version Row::* since) {
  return *std::prev(
      std::ranges::upper_bound(std::next(std::begin(table)), std::end(table), version, {}, since));
}

/// Rejects the candidate, unless it already is, if its file lacks one of `symbols`.
void require_exports(Candidate& candidate, std::initializer_list<std::string_view> symbols);

/// The test that vendors make before they open a file or directory of theirs.
bool is_readable(const std::string& path);

/// One `Kind` for each file found. `judge` is called for those that can be read.
template <class Kind, class Judge>
Candidates candidates_for(Loader& loader, const char* provider, const Wanted& wanted, Judge judge) {
  Candidates candidates;
  for (const FoundFile& file : loader.find(wanted)) {
    auto candidate = std::make_unique<Kind>();
    if (adopt_file(*candidate, provider, file)) judge(*candidate);
    candidates.push_back(std::move(candidate));
  }
  return candidates;
}

}  // namespace rocd::impl

/// Fills in the member of `api` that is named after the symbol. Throws Declined.
#define ROCD_BIND(library, api, symbol) bind_symbol(library, #symbol, (api).symbol)
