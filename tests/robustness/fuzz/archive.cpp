// Input: an AKS2 file, or a ZIP file of them.
#include "providers/aiter/archive.hpp"

#include "fuzz.hpp"
#include "support/error.hpp"

namespace rocd::fuzz {

using namespace impl::aiter;

namespace {

void require_views_of(std::string_view whole, const Members& members) {
  for (const auto& [name, part] : members) {
    require(part.begin() >= whole.begin() && part.end() <= whole.end());
  }
}

}  // namespace

bool test_input(std::string_view input) {
  try {
    const Members archives = input.starts_with("PK") ? zip_members(input) : Members{{"", input}};
    require_views_of(input, archives);
    for (const auto& [name, aks2] : archives) {
      std::string unpacked;
      const Members members = aks2_members(aks2, unpacked);
      require(unpacked.size() <= kMostBytes);
      require_views_of(unpacked, members);
    }
    return true;
  } catch (const impl::Declined& declined) {
    require(is_printable(declined.reason().message));
    return false;
  }
}

}  // namespace rocd::fuzz
