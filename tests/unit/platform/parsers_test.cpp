#include <gmock/gmock.h>

#include <random>
#include <set>

#include "platform/arch.hpp"
#include "platform/cpu.hpp"
#include "platform/gfx_override.hpp"
#include "platform/kfd.hpp"
#include "platform/target_id.hpp"
#include "platform/visibility.hpp"

namespace rocd::impl {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Indices = std::vector<std::size_t>;

const std::vector<std::string> kUuids = {"GPU-aa11000000000001", "GPU-aa22000000000002", "GPU-XX",
                                         "GPU-bb00000000000004"};

TargetId id(const char* value) { return TargetId::parse(value).value(); }

/// Seeded strings glued from `pieces`, with a stray byte now and then.
std::vector<std::string> random_texts(const std::vector<std::string>& pieces) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  std::vector<std::string> texts(20000);
  for (std::string& value : texts) {
    for (auto left = random() % 7; left > 0; --left) {
      value += random() % 16 == 0 ? std::string(1, static_cast<char>(random()))
                                  : pieces[random() % pieces.size()];
    }
  }
  return texts;
}

TEST(TargetId, ParsesFeaturesInAnyOrderAndCase) {
  EXPECT_EQ(id("gfx90a:sramecc+:xnack-"),
            (TargetId{"gfx90a", TargetFeature::kOn, TargetFeature::kOff}));
  EXPECT_EQ(id(" Gfx942:XNACK+:sramecc- ").str(), "gfx942:sramecc-:xnack+");
  EXPECT_EQ(id("gfx10-3-generic").str(), "gfx10-3-generic");
  EXPECT_EQ(id("gfx1399").processor, "gfx1399");
}

TEST(TargetId, RefusesWhatIsNotOne) {
  for (const char* bad :
       {"", "gfx", "gfx9", "sm_90", "gfx90g", "gfx942:", "gfx942:xnack", "gfx-generic",
        "gfx942:xnack+:xnack-", "gfx942:fast+", "gfx../x-generic", "gfx99900"}) {
    EXPECT_EQ(TargetId::parse(bad), std::nullopt) << bad;
  }
}

TEST(TargetId, WhateverParsesSurvivesPrinting) {
  int parsed = 0;
  for (const std::string& value : random_texts(
           {"gfx90a", "gfx", "11", "00", "-generic", ":xnack+", ":sramecc-", ":", "+", " "})) {
    const auto target = TargetId::parse(value);
    if (!target) continue;
    ++parsed;
    ASSERT_EQ(TargetId::parse(target->str()), target) << value;
    ASSERT_TRUE(runs_on(*target, *target)) << value;
  }
  EXPECT_GT(parsed, 100);
}

TEST(TargetId, CodeRunsOnItsProcessorOrFamily) {
  EXPECT_TRUE(runs_on(id("gfx11-generic"), id("gfx1151")));
  EXPECT_TRUE(runs_on(id("gfx9-4-generic"), id("gfx950:sramecc+:xnack-")));
  EXPECT_FALSE(runs_on(id("gfx9-generic"), id("gfx90a")));
  EXPECT_FALSE(runs_on(id("gfx12-generic"), id("gfx1250")));
  EXPECT_FALSE(runs_on(TargetId{}, id("gfx908")));
  Reason reason;
  EXPECT_FALSE(runs_on(id("gfx1100"), id("gfx1101"), Why(reason)));
  EXPECT_EQ(reason.code, "wrong_arch");
  EXPECT_EQ(reason.message, "built for gfx1100, but the GPU is gfx1101");
}

TEST(TargetId, ANamedFeatureMustMatch) {
  const TargetId device = id("gfx90a:sramecc+:xnack-");
  EXPECT_TRUE(runs_on(id("gfx90a"), device));
  EXPECT_TRUE(runs_on(id("gfx90a:xnack-"), device));
  EXPECT_FALSE(runs_on(id("gfx90a:sramecc-"), device));
  Reason reason;
  EXPECT_FALSE(runs_on(id("gfx90a:xnack+"), device, Why(reason)));
  EXPECT_EQ(reason.code, "wrong_target_feature");
  EXPECT_THAT(reason.message, HasSubstr("needs xnack+, but the GPU is gfx90a:sramecc+:xnack-"));
  EXPECT_EQ(reason.fix, "export HSA_XNACK=1");
}

TEST(Arch, TheTableIsConsistent) {
  for (const Arch& arch : known_archs()) {
    const GfxVersion version = GfxVersion::of_processor(arch.processor).value();
    EXPECT_EQ(find_arch(version.processor()), &arch);
    EXPECT_EQ(processor_of_elf_machine(arch.elf_machine), arch.processor);
    EXPECT_EQ(parse_gfx_override(version.str()), version);
  }
  EXPECT_EQ(processor_of_elf_machine(0x54), "gfx11-generic");
  EXPECT_EQ(processor_of_elf_machine(0), "");
}

TEST(Arch, TheDriversNumbersAreDecimalAndTheNamesHex) {
  EXPECT_EQ(GfxVersion::of_kfd_node(90010, 0)->processor(), "gfx90a");
  EXPECT_EQ(GfxVersion::of_kfd_node(110501, 0)->processor(), "gfx1151");
  EXPECT_EQ(GfxVersion::of_kfd_node(0, 0x738c)->processor(), "gfx908");
  EXPECT_EQ(GfxVersion::of_kfd_node(0, 0x743f)->processor(), "gfx1034");
  EXPECT_EQ(GfxVersion::of_kfd_node(0, 0x1638).value().processor(), "gfx90c");
  EXPECT_EQ(GfxVersion::of_kfd_node(110002, 0x73f0)->processor(), "gfx1102")
      << "in gfx1032's range";
  EXPECT_EQ(GfxVersion::of_kfd_node(0, 0x1234), std::nullopt);
  EXPECT_EQ(GfxVersion::of_kfd_node(UINT64_MAX, 0), std::nullopt);
  EXPECT_EQ(GfxVersion::of_kfd_node(11600, 0), std::nullopt);
}

TEST(Arch, NewerProcessorsAreJudgedByTheirMajor) {
  EXPECT_EQ(wave_size_of("gfx1300"), 32);
  EXPECT_EQ(wave_size_of("gfx941"), 64);
  EXPECT_EQ(wave_size_of("cpu"), 0);
  EXPECT_TRUE(same_generation({11, 8, 0}, {11, 0, 0}));
  EXPECT_FALSE(same_generation({13, 0, 0}, {12, 0, 1}));
  EXPECT_FALSE(same_generation({9, 0, 6}, {9, 0, 10}));
}

TEST(Visibility, EachLevelReadsAListItsOwnWay) {
  const struct {
    const char* list;
    Indices rocr;
    Indices hip;
  } cases[] = {
      {"", {}, {}},
      {"3,0", {3, 0}, {3, 0}},
      {"1,", {1}, {1}},
      {"0, 1", {0, 1}, {0}},
      {"0x2,+1,03", {2, 1, 3}, {}},
      {"1,1,2", {1}, {1, 2}},
      {"0,-1,2", {0}, {0}},
      {"0,4,2", {0}, {0}},
      {"0,,2", {}, {0}},
      {"0, ", {}, {0}},
      {"0,9,,2", {0}, {0}},
      {"1a", {}, {}},
      {"18446744073709551617", {}, {}},
      {"GPU-bb,GPU-aa22000000000002", {3, 1}, {3, 1}},
      {"gpu-BB", {3}, {}},
      {"GPU-aa", {}, {0}},
      {"GPU-XX", {}, {2}},
      {"GPU-", {}, {0}},
  };
  for (const auto& [list, rocr, hip] : cases) {
    EXPECT_EQ(select_rocr_devices(list, kUuids).indices, rocr) << list;
    EXPECT_EQ(select_hip_devices(list, kUuids).indices, hip) << list;
  }
}

TEST(Visibility, NamesTheEntryThatStopsTheList) {
  EXPECT_EQ(select_rocr_devices("0,0,1", kUuids).stopped_at, "0");
  EXPECT_EQ(select_rocr_devices("0,1,2,3,unread", kUuids).stopped_at, std::nullopt);
  EXPECT_EQ(select_hip_devices("0,1,2,3,read", kUuids).stopped_at, "read");
  EXPECT_EQ(select_hip_devices("0,", kUuids).stopped_at, std::nullopt);
}

TEST(Visibility, AnyListSelectsDistinctGpusAndOnlyGrowsWhenExtended) {
  for (const std::string& list :
       random_texts({"0,", "1,", "3", "7", ",", " ", "GPU-", "aa", "bb", "0x", "-"})) {
    for (const auto select : {select_rocr_devices, select_hip_devices}) {
      const Indices chosen = select(list, kUuids).indices;
      const std::set<std::size_t> distinct(chosen.begin(), chosen.end());
      ASSERT_EQ(distinct.size(), chosen.size()) << list;
      ASSERT_TRUE(chosen.empty() || *distinct.rbegin() < kUuids.size()) << list;
      Indices longer = select(list + (list.ends_with(',') ? "2" : ",2"), kUuids).indices;
      longer.resize(chosen.size());
      ASSERT_EQ(longer, chosen) << list;
    }
  }
}

TEST(Override, IsExactlyThreeBoundedNumbers) {
  EXPECT_EQ(parse_gfx_override("9.0.10")->processor(), "gfx90a");
  EXPECT_EQ(parse_gfx_override(" +11.0.01"), (GfxVersion{11, 0, 1}));
  EXPECT_EQ(parse_gfx_override("63.255.255"), (GfxVersion{63, 255, 255}));
  for (const char* bad : {"", "11.0", "11.0.0.0", "11.0.0 ", "9.0.a", "64.0.0", "9.256.0",
                          "9.0.256", "-1.0.0", "..", "gfx1103", "'11.0.0'"}) {
    EXPECT_EQ(parse_gfx_override(bad), std::nullopt) << bad;
  }
}

TEST(Override, TheFixForAnyValueIsSafeToPaste) {
  for (const std::string& value : random_texts({"11", "0", "3", ".", ".", "gfx", "\"", ";", " "})) {
    const Reason reason = GfxOverride{"V", value}.malformed();
    ASSERT_EQ(printable(reason.message), reason.message);
    if (reason.fix == "unset V") continue;
    ASSERT_TRUE(reason.fix.starts_with("export V=")) << reason.fix;
    ASSERT_TRUE(parse_gfx_override(reason.fix.substr(9))) << reason.fix;
  }
}

TEST(KfdProperties, KeepsWholeNumbersAndSkipsTheRest) {
  const KfdProperties properties(
      "a 18446744073709551615\nb 18446744073709551616\nc\nd -1\ne 7x\nf 2");
  EXPECT_EQ(properties["a"], UINT64_MAX);
  for (const char* name : {"b", "c", "d", "e", "absent"}) EXPECT_EQ(properties[name], 0) << name;
  EXPECT_EQ(properties["f"], 2);
  EXPECT_EQ(pci_address(0x1f, 0xc3 << 8 | 0x1d << 3 | 5), "001f:c3:1d.5");
}

TEST(KfdProperties, AGoodLineSurvivesAnyNeighbours) {
  for (const std::string& noise : random_texts({"simd", "_count", " ", "\n", "9", "-"})) {
    ASSERT_EQ(KfdProperties(text("{0}\nkey 42\n{0}", noise))["key"], 42) << noise;
  }
}

TEST(Cpu, ALevelNeedsItsInstructionsItsRegistersAndTheLevelBelow) {
  constexpr uint32_t kAll = UINT32_MAX;
  EXPECT_THAT(x86_levels({}), ElementsAre("x86-64"));
  EXPECT_THAT(x86_levels({kAll, kAll, kAll, kAll}),
              ElementsAre("x86-64-v4", "x86-64-v3", "x86-64-v2", "x86-64"));
  EXPECT_EQ(x86_levels({kAll, kAll, kAll, kAll, kAll, kAll})[0], "x86-64-v4-bf16");
  EXPECT_EQ(x86_levels({kAll, kAll, kAll, kAll, kAll, ~(1U << 5)})[0], "x86-64-v4");   // No BF16
  EXPECT_EQ(x86_levels({kAll, kAll, kAll, kAll, ~(1U << 11), kAll})[0], "x86-64-v4");  // No VNNI
  EXPECT_EQ(x86_levels({kAll, kAll, kAll, 0x7})[0], "x86-64-v3");          // ZMM not saved
  EXPECT_EQ(x86_levels({kAll, ~(1U << 30), kAll, kAll})[0], "x86-64-v3");  // No AVX-512BW
  EXPECT_EQ(x86_levels({kAll, kAll, kAll, 0x3})[0], "x86-64-v2");          // YMM not saved
  EXPECT_EQ(x86_levels({~(1U << 29), kAll, kAll, kAll})[0], "x86-64-v2");  // No F16C
}

TEST(Cpu, QuotasRoundUp) {
  EXPECT_EQ(parse_cpu_quota("200000 100000\n"), 2);
  EXPECT_EQ(parse_cpu_quota("200001 100000"), 3);
  EXPECT_EQ(parse_cpu_quota("1 100000"), 1);
  for (const char* unlimited : {"max 100000", "-1 100000", "5 0", "5", ""}) {
    EXPECT_EQ(parse_cpu_quota(unlimited), std::nullopt) << unlimited;
  }
}

}  // namespace
}  // namespace rocd::impl
