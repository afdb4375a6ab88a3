// Runs a fuzz target without libFuzzer: each seed, then a fixed sequence of mutations of them.
#include <algorithm>
#include <cstdio>
#include <fstream>
#include <random>
#include <vector>

#include "fuzz.hpp"

namespace {

using namespace std::string_view_literals;
using Random = std::mt19937_64;

constexpr std::string_view kExtremes[] = {"\0\0\0\0"sv, "\xff\xff\xff\x7f",
                                          "\xff\xff\xff\xff\xff\xff\xff\xff", "9223372036854775807",
                                          "-1"};

std::vector<std::string> read_seeds(const std::filesystem::path& folder) {
  std::vector<std::string> seeds;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    std::string& seed = seeds.emplace_back(entry.file_size(), '\0');
    std::ifstream(entry.path(), std::ios::binary).read(seed.data(), std::ssize(seed));
  }
  std::ranges::sort(seeds);
  return seeds;
}

/// Half of the edits go to the first kilobyte, where headers are.
void edit(std::string& bytes, std::string_view donor, Random& random) {
  const std::size_t reach = random() % 2 == 0 ? bytes.size() : std::min(bytes.size(), 1024UL);
  const std::size_t at = random() % (reach + 1);
  const std::string_view extreme = kExtremes[random() % std::size(kExtremes)];
  donor.remove_prefix(random() % (donor.size() + 1));
  switch (random() % 6) {
    case 0:
      bytes.replace(at, 1, 1, static_cast<char>(random()));
      break;
    case 1:
      bytes.replace(at, 1, 1, static_cast<char>('0' + random() % 10));
      break;
    case 2:
      bytes.replace(at, extreme.size(), extreme);
      break;
    case 3:
      bytes.insert(at, donor.substr(0, random() % 16));
      break;
    case 4:
      bytes.erase(at, random() % 16);
      break;
    default:
      bytes.resize(at);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fprintf(stderr, "Usage: %s SEED_FOLDER ROUNDS\n", argv[0]);
    return 2;
  }
  const std::vector<std::string> seeds = read_seeds(argv[1]);
  rocd::fuzz::require(!seeds.empty());
  for (const std::string& seed : seeds) {
    if (rocd::fuzz::test_input(seed)) continue;
    std::fprintf(stderr, "A seed of %zu bytes was refused\n", seed.size());
    return 1;
  }

  Random random(1);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  const int rounds = std::stoi(argv[2]);
  int accepted = 0;
  for (int round = 0; round < rounds; ++round) {
    std::string input = seeds[random() % seeds.size()];
    for (auto edits = 1 + random() % 3; edits > 0; --edits) {
      edit(input, seeds[random() % seeds.size()], random);
    }
    accepted += rocd::fuzz::test_input(input) ? 1 : 0;
  }
  std::printf("%d of %d mutations were accepted\n", accepted, rounds);
  return accepted > 0 && accepted < rounds ? 0 : 1;
}
