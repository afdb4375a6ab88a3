// Facts about a vendor's shared object that several providers go by.
#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

#include "providers/provider.hpp"

namespace rocd::impl::blas {

/// Matches `stem`.so, its versioned names, and a wheel's `stem`-1a2b3c4d.so.
bool is_library_name(std::string_view file_name, std::string_view stem);

/// Files named after `stem`, and any that the user names if they export `symbol`.
Wanted library_named(const char* stem, const char* symbol);

/// From the real file's name where that agrees with the SONAME, else from the SONAME alone.
Version library_version(const FoundFile& file);

/// Rejects the candidate, unless it already is, if its file lacks one of `symbols`.
void require_exports(Candidate& candidate, std::initializer_list<std::string_view> symbols);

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

}  // namespace rocd::impl::blas

/// Fills in the member of `api` that is named after the symbol. Throws Declined.
#define ROCD_BIND(library, api, symbol) bind_symbol(library, #symbol, (api).symbol)
