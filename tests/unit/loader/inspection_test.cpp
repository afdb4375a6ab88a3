// Reading ELF files and offload bundles, whole and damaged.
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include <random>

#include "loader/elf_layout.hpp"
#include "loader/offload_bundle.hpp"
#include "loader/steady_files.hpp"
#include "tree.hpp"

namespace rocd::impl {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::StartsWith;

enum Method : uint16_t { kZlib, kZstd };

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string patched(std::string bytes, std::size_t offset, const std::string& with) {
  return bytes.replace(offset, with.size(), with);
}

std::string noise(std::size_t size) {
  std::mt19937 random(size);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

/// An empty host entry, then `code` for each target.
std::string plain_bundle(const Strings& targets, const std::string& code = "code") {
  constexpr uint64_t kTableRoom = 512;
  std::string table = "__CLANG_OFFLOAD_BUNDLE__" + bytes_of<uint64_t>(targets.size() + 1);
  std::string contents;
  const auto add = [&](const std::string& id, const std::string& bytes) {
    table += bytes_of<uint64_t>(kTableRoom + contents.size()) + bytes_of<uint64_t>(bytes.size()) +
             bytes_of<uint64_t>(id.size()) + id;
    contents += bytes;
  };
  add("host-x86_64-unknown-linux-gnu-", "");
  for (const std::string& target : targets) add("hipv4-amdgcn-amd-amdhsa--" + target, code);
  table.resize(kTableRoom);
  return table + contents;
}

std::string compressed(const std::string& plain, uint16_t version, Method method) {
  std::string payload(plain.size() + plain.size() / 8 + 1024, '\0');
  uLongf size = payload.size();
  if (method == kZlib) {
    compress(reinterpret_cast<Bytef*>(payload.data()), &size,
             reinterpret_cast<const Bytef*>(plain.data()), plain.size());
  } else {
    size = ZSTD_compress(payload.data(), payload.size(), plain.data(), plain.size(), 1);
  }
  payload.resize(size);
  std::string header = "CCOB" + bytes_of(version) + bytes_of(method);
  if (version == 2) header += bytes_of<uint32_t>(24 + size);
  if (version == 3) header += bytes_of<uint64_t>(32 + size);
  header += version == 3 ? bytes_of<uint64_t>(plain.size()) : bytes_of<uint32_t>(plain.size());
  return header + "hashhash" + payload;
}

std::string summary(const GpuCode& code) {
  Strings words;
  for (const TargetId& target : code.targets) words.push_back(target.str());
  if (!code.complete) words.emplace_back("...");
  return join(words, " ");
}

GpuCode code_in(const std::string& section) {
  const auto read = [&](uint64_t position, uint64_t size) {
    return section.substr(position, size);
  };
  return bundled_gpu_code(read, section.size());
}

std::string listed(const std::string& section) { return summary(code_in(section)); }

std::string library_with(const std::string& bundles) {
  const std::string library = library_bytes("leaf");
  return patched(library, library.find("BUNDLES GO HERE"), bundles);
}

std::string mutated(std::string bytes, std::size_t reach, std::mt19937& random) {
  const std::string extremes[] = {bytes_of<int64_t>(-1), bytes_of<int32_t>(-1),
                                  bytes_of<int32_t>(0), bytes_of<int32_t>(INT32_MAX)};
  for (auto edits = 1 + random() % 4; edits > 0; --edits) {
    const std::size_t at = random() % (reach - 8);
    const std::string value =
        random() % 2 == 0 ? extremes[random() % 4] : bytes_of(static_cast<char>(random()));
    bytes.replace(at, value.size(), value);
  }
  return bytes;
}

TEST(Bundles, ListsTargetsWithTheirFeaturesOnce) {
  EXPECT_EQ(listed(plain_bundle({"gfx90a:xnack+", "gfx90a", "gfx11-generic", "gfx90a"})),
            "gfx90a:xnack+ gfx90a gfx11-generic");
}

TEST(Bundles, EveryCompressedFormLeadsOnToTheNextBundle) {
  // Code that holds the magic must not pass for the start of a bundle.
  const std::string code = noise(40000) + plain_bundle({"gfx803"});
  for (const uint16_t version : {1, 2, 3}) {
    for (const Method method : {kZlib, kZstd}) {
      const std::string section = compressed(plain_bundle({"gfx942"}, code), version, method) +
                                  std::string(4001, '\0') + plain_bundle({"gfx908"}, code) +
                                  compressed(plain_bundle({"gfx1100"}), version, method) + '\0';
      EXPECT_EQ(listed(section), "gfx942 gfx908 gfx1100") << version << " " << method;
    }
  }
}

TEST(Bundles, ReadsLittleMoreThanTheTable) {
  const std::string plain = plain_bundle({"gfx942"}, noise(2 << 20));
  for (const auto& section : {plain, compressed(plain, 2, kZlib), compressed(plain, 3, kZstd)}) {
    uint64_t total = 0;
    const ReadBytes read = [&](uint64_t position, uint64_t size) {
      total += size;
      return section.substr(position, size);
    };
    EXPECT_EQ(summary(bundled_gpu_code(read, section.size())), "gfx942");
    EXPECT_LT(total, 200000U);
  }
}

TEST(Bundles, WhatCannotBeListedIsUnknownAndNotNone) {
  const std::string good = plain_bundle({"gfx942"});
  EXPECT_EQ(listed(std::string(100, '\0')), "...");
  EXPECT_EQ(listed(plain_bundle({"gfx942", "amdgcnspirv"})), "gfx942 ...");
  EXPECT_EQ(listed(good + "something else, of a fair length"), "gfx942 ...");
  EXPECT_EQ(listed(compressed(good, 4, kZstd)), "...");
  EXPECT_EQ(listed(patched(compressed(good, 3, kZstd), 8, bytes_of<uint64_t>(0))), "gfx942 ...");
}

TEST(Bundles, LimitsEndTheListing) {
  const std::string good = plain_bundle({"gfx942"});
  EXPECT_EQ(listed(good + std::string(2 << 20, '\0') + plain_bundle({"gfx908"})), "gfx942 ...");
  const std::string huge_id = patched(good, 48, bytes_of<uint64_t>(1ULL << 60));
  EXPECT_EQ(listed(compressed(huge_id, 3, kZstd)), "...");
  const std::string bomb = compressed(good + std::string(16 << 20, '\0'), 1, kZstd);
  std::string bombs;
  for (int i = 0; i < 65; ++i) bombs += bomb;
  EXPECT_EQ(listed(bombs + plain_bundle({"gfx908"})), "gfx942 ...");
}

TEST(Bundles, NoTruncationOrMutationCrashes) {
  const std::string plain = plain_bundle({"gfx942", "gfx1100"});
  for (const auto& section : {plain, compressed(plain, 1, kZlib), compressed(plain, 1, kZstd),
                              compressed(plain, 2, kZlib), compressed(plain, 3, kZstd)}) {
    for (std::size_t size = 0; size < section.size(); ++size) {
      EXPECT_FALSE(code_in(section.substr(0, size)).complete) << size;
    }
    std::mt19937 random(section.size());
    for (int round = 0; round < 1000; ++round) {
      const GpuCode code = code_in(mutated(section + section, section.size(), random));
      EXPECT_LE(code.targets.size(), 4U);
      EXPECT_TRUE(!code.complete || !code.targets.empty());
    }
  }
}

ISOLATED_TEST(Elf, ReadsExportsThroughEitherHashTable) {
  for (const char* name : {"leaf", "leaf_sysv"}) {
    const ElfFile elf(tree.install(name, name));
    EXPECT_EQ(elf.soname(), "libleaf.so.1");
    EXPECT_TRUE(elf.exports("leaf"));
    EXPECT_FALSE(elf.exports("lea"));
    EXPECT_FALSE(elf.exports("optional_hook"));
    EXPECT_EQ(elf.exports_containing("hook"), Strings{"has_hook"});
    EXPECT_EQ(elf.exported_bytes("release"), std::string("1.2.3", 6));
    EXPECT_EQ(elf.exported_bytes("zero_filled"), std::nullopt);
    EXPECT_THAT(elf.comments(), Contains("Example 4.5.6"));
    EXPECT_TRUE(elf.has_string("1.2.3"));
    EXPECT_FALSE(elf.has_string("1.2"));
  }
  EXPECT_THAT(ElfFile(tree.install("middle", "middle")).needed(), Contains("libleaf.so.1"));
  EXPECT_EQ(ElfFile(tree.install("hsa", "hsa")).exports_containing(""), Strings{"hsa_init"});
}

ISOLATED_TEST(Files, RememberedRealPathsAreThoseOfRealpath) {
  tree.write("a/b/file", "");
  tree.link("folder", "a/b");
  tree.link("a/up", "../folder/../b/file");
  tree.link("absolute", tree / "a/up");
  tree.link("root", "/");
  tree.link("loop", "loop");
  tree.link("dangling", "nowhere");
  for (const char* name :
       {"folder/file", "folder/", "folder/..", "folder//./file", "absolute", "root", "root/proc",
        "loop", "loop/file", "dangling", "folder/none", "a/b/file/below"}) {
    const std::string expected = real_path(tree / name);
    const SteadyFiles steady;
    EXPECT_EQ(real_path(tree / name), expected);
  }
}

ISOLATED_TEST(Elf, ListsGpuCode) {
  const auto code_of = [&](const std::string& bytes) {
    return summary(ElfFile(tree.write("file", bytes)).gpu_code());
  };
  const std::string library = library_with(compressed(plain_bundle({"gfx942"}), 3, kZstd));
  EXPECT_EQ(code_of(library), "gfx942");
  EXPECT_EQ(code_of(patched(library, library.find("kpack_off"), "kpack_ref")), "gfx942 ...");
  EXPECT_EQ(code_of(library_bytes("top")), "");

  std::string object = patched(library, offsetof(Elf64_Ehdr, e_machine), bytes_of<uint16_t>(224));
  object[EI_ABIVERSION] = 2;
  const auto with_flags = [&](uint32_t flags) {
    return code_of(patched(object, offsetof(Elf64_Ehdr, e_flags), bytes_of(flags)));
  };
  EXPECT_EQ(with_flags(0xe3f), "gfx90a:sramecc+:xnack-");
  EXPECT_EQ(with_flags(0x54c), "gfx942");
  EXPECT_EQ(with_flags(0xfe), "...");
}

ISOLATED_TEST(Elf, CopesWithStrippedSectionHeaders) {
  std::string bytes = library_with(plain_bundle({"gfx942"}));
  bytes = patched(bytes, offsetof(Elf64_Ehdr, e_shoff), bytes_of<uint64_t>(0));
  bytes = patched(bytes, offsetof(Elf64_Ehdr, e_shnum), bytes_of<uint32_t>(0));
  const ElfFile elf(tree.write("stripped", bytes));
  EXPECT_TRUE(elf.exports("leaf"));
  EXPECT_EQ(summary(elf.gpu_code()), "...");
  EXPECT_EQ(call(tree.load("stripped"), "leaf"), 1);
  tree.write("cut", bytes.substr(0, 5000));
  EXPECT_THAT(tree.verdict("cut"), StartsWith("truncated_file: it is truncated: it has 5000"));
}

ISOLATED_TEST(Elf, NeitherReadsAFileWholeNorKeepsItOpen) {
  const std::string path = tree.write("huge", library_with(plain_bundle({"gfx942"})));
  ASSERT_EQ(truncate(path.c_str(), off_t{1} << 40), 0);
  const auto descriptors = list_directory("/proc/self/fd");
  const ElfFile elf(path);
  EXPECT_TRUE(elf.exports("leaf"));
  EXPECT_EQ(summary(elf.gpu_code()), "gfx942");
  EXPECT_EQ(list_directory("/proc/self/fd"), descriptors);
}

ISOLATED_TEST(Elf, IsReadOnceAndAgainWhenRewritten) {
  Loader& loader = tree.new_loader();
  const FoundFile first = loader.inspect(tree.install("leaf", "file"));
  EXPECT_EQ(loader.inspect(tree.link("alias", "file")).elf, first.elf);

  tree.write("file", library_with(plain_bundle({"gfx942"})) + "longer");
  EXPECT_FALSE(first.elf->exports("leaf"));
  EXPECT_EQ(summary(first.elf->gpu_code()), "...");
  EXPECT_THAT(tree.describe(loader.plan(first).rejection), StartsWith("file_changed"));

  const FoundFile second = loader.inspect(tree.install("top", "file"));
  EXPECT_TRUE(second.elf->exports("top"));
  EXPECT_NE(second.elf->identity(), first.elf->identity());

  unlink(second.path.c_str());
  ASSERT_EQ(mkfifo(second.path.c_str(), 0600), 0);
  EXPECT_EQ(second.elf->comments(), Strings{});
  EXPECT_THAT(tree.verdict("file"), HasSubstr("FIFO"));
}

ISOLATED_TEST(Elf, RejectsWhatDlopenCannotTake) {
  const std::string library = library_bytes("leaf");
  const auto verdict = [&](const char* name, std::size_t offset, uint16_t value) {
    tree.write(name, patched(library, offset, bytes_of(value)));
    return tree.verdict(name);
  };
  EXPECT_THAT(verdict("power", offsetof(Elf64_Ehdr, e_machine), EM_PPC64),
              StartsWith("wrong_machine: it is built for ppc64; this process is"));
  EXPECT_THAT(verdict("program", offsetof(Elf64_Ehdr, e_type), ET_EXEC),
              StartsWith("not_a_library"));
  EXPECT_THAT(verdict("segments", offsetof(Elf64_Ehdr, e_phnum), 5000),
              StartsWith("limit_exceeded: it has 5000 segments; the limit is 1024"));
}

ISOLATED_TEST(Elf, NoMutationCrashesInspectionOrPlanning) {
  tree.install("hsa", "libhsa-runtime64.so.1");
  int accepted = 0;
  int rejected = 0;
  for (const std::string& library : {library_with(plain_bundle({"gfx942"})),
                                     library_bytes("leaf_sysv"), library_bytes("hsa_user")}) {
    // The headers and symbol tables, the dynamic section, and the section table.
    const ElfFile whole(tree.write("whole", library));
    const auto& segments = whole.layout().segments;
    const std::pair<std::size_t, std::size_t> regions[] = {
        {0, 1400},
        {std::ranges::find(segments, uint32_t{PT_DYNAMIC}, &Elf64_Phdr::p_type)->p_offset, 400},
        {whole.layout().header.e_shoff, library.size() - whole.layout().header.e_shoff}};
    std::mt19937 random(library.size());
    for (int round = 0; round < 600; ++round) {
      const auto [start, size] = regions[round % 3];
      const std::string name = text("mutant{}", accepted + rejected);
      tree.write(name, patched(library, start, mutated(library.substr(start, size), size, random)));
      ++(tree.plan(name).rejection ? rejected : accepted);
      try {
        const ElfFile elf(tree / name);
        EXPECT_LE(elf.gpu_code().targets.size(), 1U);
        EXPECT_LE(elf.exported_bytes("release").value_or("").size(), library.size());
        EXPECT_LE(elf.comments().size() + elf.exports_containing("e").size(), library.size());
      } catch (const Declined& declined) {
        EXPECT_NE(declined.reason().message, "");
      }
      unlink((tree / name).c_str());
    }
  }
  EXPECT_GT(accepted, 100);
  EXPECT_GT(rejected, 100);
}

}  // namespace
}  // namespace rocd::impl
