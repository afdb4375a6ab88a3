// Where files are found, and in what order.
#include <sys/stat.h>
#include <unistd.h>

#include "loader/elf_layout.hpp"
#include "loader/linker_path.hpp"
#include "tree.hpp"

namespace rocd::impl {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

const std::string kMultiarch = ROCD_MULTIARCH;

const Wanted kLeaf{[](std::string_view name) { return name.starts_with("libleaf"); },
                   [](const ElfFile& elf) { return elf.exports("leaf"); }};

/// Puts a libleaf.so in each directory, and returns their paths.
Strings leaves_in(const Tree& tree, Strings directories) {
  for (std::string& path : directories) tree.install("leaf", path += "/libleaf.so");
  return directories;
}

/// A copy in every kind of place, in search order.
Strings fill_every_location(const Tree& tree) {
  tree.set_variable("AOTRITON_INSTALLED_PREFIX", "aotriton");
  tree.set_variable("MAGMA_HOME", "magma/");
  tree.set_variable("PYTHONPATH", "python_path");
  tree.set_variable("VIRTUAL_ENV", "venv");
  tree.set_variable("CONDA_PREFIX", "conda");
  tree.set_variable("ROCM_PATH", "rocm_path");
  tree.set_variable("ROCM_HOME", "rocm_home");
  tree.set_variable("LD_LIBRARY_PATH", "ld");
  tree.write("etc/ld.so.conf",
             "include /etc/ld.so.conf.d/*.conf\t ld.so.conf more\nincludeignored\n");
  tree.write("etc/more", "/usr/third\n");
  tree.write("etc/ignored", "/usr/commented\n");
  tree.write("etc/ld.so.conf.d/a.conf", "# /usr/commented\n/usr/first/ # why\n");
  tree.write("etc/ld.so.conf.d/b.conf", "/usr/second\r\n");
  host_loads(tree.install("hip6", "host/libamdhip64.so"));
  host_loads(tree.install("leaf", "loaded/libleaf.so"));
  leaves_in(tree, {"usr/commented", "named/lib/deeper", "home/store/.partial/lib", "conda"});
  const std::string site = "venv/lib/python3.12/site-packages/";
  // clang-format off
  Strings leaves = leaves_in(tree, {
      "named", "named/lib", "named/lib64", "named/lib/" + kMultiarch,
      "aotriton/lib", "magma/lib", "host", "python_path/torch/lib",
      site + "torch/lib", site + "bitsandbytes", site + "_rocm_sdk_core/lib", "venv/lib",
      "conda/lib", "rocm_path/lib", "rocm_home/lib",
      "home/store/a-0.11/lib", "home/store/a-0.9/opt/rocm-6.2.0/lib", "home/store/a-0.8/bitsandbytes",
      "opt/rocm/lib", "opt/rocm/core-7.14/lib", "opt/rocm/core-7.9/lib", "opt/rocm/magma/lib",
      "opt/rocm-10.0/lib", "opt/rocm-6.4.1/lib",
      "ld", "usr/first", "usr/second", "usr/third",
      "usr/lib/" + kMultiarch, "usr/lib/" + kMultiarch + "/openblas-pthread", "usr/lib64", "usr/lib",
      "home/store/rocm-6.2.0/usr/lib"});
  // clang-format on
  leaves.insert(std::ranges::find(leaves, "host/libleaf.so"), "loaded/libleaf.so");
  return leaves;
}

Strings output_of(const Tree& tree, const std::string& command) {
  // NOLINTNEXTLINE(bugprone-command-processor): the test writes the command.
  FILE* pipe = popen(command.c_str(), "r");
  std::string output(1 << 16, '\0');
  output.resize(fread(output.data(), 1, output.size(), pipe));
  EXPECT_EQ(pclose(pipe), 0);
  return split(trim(tree.without_root(output)), '\n');
}

ISOLATED_TEST(Search, FollowsTheDocumentedOrder) {
  const Strings expected = fill_every_location(tree);
  const auto found = tree.new_loader({"named"}).find(kLeaf);
  ASSERT_EQ(tree.paths(found), expected);
  for (std::size_t i = 1; i < found.size(); ++i) {
    EXPECT_LT(found[i - 1].location, found[i].location);
    EXPECT_EQ(found[i].is_override, expected[i].starts_with("named"));
  }
  EXPECT_EQ(found[0].origin, "ROCM_DISPATCH_LIB_PATH");
  EXPECT_EQ(found[5].origin, "MAGMA_HOME");
}

ISOLATED_TEST(Search, HermeticKeepsOnlyTheOverrideAndTheStore) {
  Strings expected = fill_every_location(tree);
  std::erase_if(expected,
                [](auto& path) { return !path.starts_with("named") && !path.starts_with("home"); });
  // The store is then in the order of its names alone.
  std::rotate(expected.end() - 4, expected.end() - 1, expected.end());
  tree.settings.hermetic = true;
  EXPECT_EQ(tree.paths(tree.new_loader({"named"}).find(kLeaf)), expected);
}

ISOLATED_TEST(Search, NeverLooksInTheWorkingDirectory) {
  leaves_in(tree, {"here", "here/lib"});
  ASSERT_EQ(chdir((tree / "here").c_str()), 0);
  setenv("LD_LIBRARY_PATH", ":.:lib", 1);
  for (const char* name : {"MAGMA_HOME", "CONDA_PREFIX"}) setenv(name, ".", 1);
  Loader& loader = tree.new_loader();
  EXPECT_TRUE(loader.find(kLeaf).empty());
  ASSERT_EQ(loader.warnings().size(), 1U);
  EXPECT_THAT(tree.describe(loader.warnings()[0]), StartsWith("relative_search_path: MAGMA_HOME"));
}

ISOLATED_TEST(Search, ASysrootHidesTheRealMachine) {
  const Wanted unused{[](std::string_view name) { return name == "libanl.so.1"; }};
  EXPECT_TRUE(tree.new_loader().find(unused).empty());
  tree.settings.sysroot = "";
  EXPECT_FALSE(tree.new_loader().find(unused).empty());
}

ISOLATED_TEST(Search, ANamedFileIsJudgedByItsContents) {
  tree.install("leaf", "build/output.bin");
  tree.install("top", "build/other.bin");
  tree.write("build/notes.txt", "notes");
  EXPECT_TRUE(tree.new_loader({"build"}).find(kLeaf).empty());
  Loader& loader =
      tree.new_loader({"build/other.bin", "gone", "build/notes.txt", "build/output.bin"});
  EXPECT_EQ(tree.paths(loader.find(kLeaf)), Strings{"build/output.bin"});
  Strings warnings;
  for (const Reason& warning : loader.warnings()) warnings.push_back(tree.describe(warning));
  EXPECT_THAT(
      warnings,
      ElementsAre("missing_search_path: ROCM_DISPATCH_LIB_PATH names gone, which does not exist",
                  StartsWith("not_elf: ROCM_DISPATCH_LIB_PATH names build/notes.txt, but")));
}

ISOLATED_TEST(Search, GivesOneEntryForEachRealFileAndOneReasonForEachBadOne) {
  const std::string library = library_bytes("leaf");
  tree.write("lib/libleaf.so.1.0", library);
  tree.link("lib/libleaf.so.1", "libleaf.so.1.0");
  tree.link("lib/libleaf.so", "libleaf.so.1");
  tree.link("again", "lib");
  tree.link("other/libleaf.so", "../lib/libleaf.so");
  tree.write("lib/libleaf_32.so", std::string(library).replace(EI_CLASS, 1, 1, ELFCLASS32));
  tree.write("lib/libleaf_cut.so", library.substr(0, library.size() - 1));
  tree.link("lib/libleaf_dangling.so", "nowhere");
  tree.write("lib/libleaf_empty.so", "");
  ASSERT_EQ(mkfifo((tree / "lib/libleaf_fifo.so").c_str(), 0600), 0);
  tree.write("lib/libleaf_folder/file", "");
  tree.link("lib/libleaf_loop.so", "libleaf_loop.so");
  tree.write("lib/libleaf_text.so", "INPUT(-lx)\n");
  tree.link("circle", "circle");

  Strings verdicts;
  for (const FoundFile& file : tree.new_loader({"circle", "lib", "again", "other"}).find(kLeaf)) {
    EXPECT_NE(file.elf != nullptr, file.unreadable.has_value());
    verdicts.push_back(file_name_of(file.path) + " " + tree.describe(file.unreadable));
  }
  EXPECT_THAT(
      verdicts,
      ElementsAre("libleaf.so accepted", HasSubstr("_32.so wrong_elf_class: it is a 32-bit"),
                  HasSubstr("_cut.so truncated_file"),
                  HasSubstr("_dangling.so broken_link: it is a link to nowhere, which does not"),
                  HasSubstr("_empty.so not_elf"), HasSubstr("_fifo.so unreadable_file"),
                  HasSubstr("which leads into a loop"),
                  HasSubstr("_text.so not_elf: it is not an ELF file: it starts with \"INPUT")));
}

ISOLATED_TEST(Search, StopsAtTheLimitOfCandidates) {
  for (int i = 0; i < 260; ++i) tree.write(text("lib/libleaf{}.so", i), "");
  EXPECT_EQ(tree.new_loader({"lib"}).find(kLeaf).size(), 256U);
  EXPECT_THAT(tree.warnings, ElementsAre(HasSubstr("more than 256 files")));
}

ISOLATED_TEST(Search, BuiltInKernelsAreFoundBesideUsEvenWhenHermetic) {
  const std::string command = "'" + tree.install_lister("app/bin/program") + "'";
  const Strings files = leaves_in(tree, {"app/lib/rocm_dispatch", "app/bin", "app/lib"});
  EXPECT_THAT(output_of(tree, command), ElementsAre("app/bin", files[0], files[1], files[2]));
  setenv("ROCM_DISPATCH_HERMETIC", "1", 1);
  EXPECT_THAT(output_of(tree, command), ElementsAre("app/bin", files[0]));
}

ISOLATED_TEST(Search, TheLinkerAlsoLooksInTheProgramsRpathAndItsFirstLibraryPath) {
  const std::string program = tree.install_lister("app/bin/program");
  const auto outcome = [&](const std::string& library) {
    const std::string path = tree.install(library, "alone/libmiddle.so");
    return output_of(tree, text("'{}' '{}'", program, path)).at(0);
  };
  tree.install("leaf", "app/rpath/libleaf.so");
  tree.set_variable("ROCM_DISPATCH_LIB_PATH", "app/rpath");
  EXPECT_EQ(outcome("middle_bare_file_name"), "loaded");
  EXPECT_EQ(outcome("middle_by_file_name"), "missing_dependency") << "a RUNPATH cancels any RPATH";
  tree.set_variable("LD_LIBRARY_PATH", "app/rpath/");
  EXPECT_EQ(outcome("middle_by_file_name"), "loaded");
}

TEST(RunPath, OriginIsAWholeWord) {
  EXPECT_EQ(expand_origin("${ORIGIN}/../x/", "/lib/a.so"), "/lib/../x");
  EXPECT_EQ(expand_origin("$ORIGIN-old", "/lib/a.so"), "/lib-old");
  for (const char* ignored : {"$ORIGINAL", "$ORIGIN_2", "$ORIGIN/$LIB", "lib", ""}) {
    EXPECT_EQ(expand_origin(ignored, "/lib/a.so"), std::nullopt) << ignored;
  }
}

ISOLATED_TEST(Search, APythonHostBringsItsEnvironmentUnactivated) {
  tree.install_lister("base/bin/python3.12");
  tree.link("venv/bin/python", "../../base/bin/python3.12");
  const Strings files = leaves_in(tree, {"venv/lib/python3.12/site-packages/torch/lib",
                                         "base/lib/python3.12/site-packages/torch/lib"});
  ASSERT_EQ(chdir((tree / "").c_str()), 0);
  EXPECT_THAT(output_of(tree, "venv/bin/python"), ElementsAre("base/bin", files[0]));
  EXPECT_THAT(output_of(tree, "base/bin/python3.12"), ElementsAre("base/bin", files[1]));
  tree.install_lister("base/bin/program");
  EXPECT_THAT(output_of(tree, "base/bin/program"), ElementsAre("base/bin"));
}

ISOLATED_TEST(Search, AVirtualEnvironmentSeesWhatItsPythonWould) {
  const std::string site = "/lib/python3.12/site-packages";
  const Strings all =
      leaves_in(tree, {"venv" + site + "/torch/lib", "linked/torch/lib",
                       "venv" + site + "/near/torch/lib", "user" + site + "/torch/lib",
                       "base" + site + "/torch/lib", "base/lib/python3/dist-packages/torch/lib"});
  leaves_in(tree, {"base/lib/python3.9/site-packages/torch/lib",
                   "user/lib/python3.9/site-packages/torch/lib"});
  tree.write("venv" + site + "/more.pth",
             text("# why\r\nimport os\r\n\r\n{} \r\nnear", tree / "linked"));
  tree.set_variable("VIRTUAL_ENV", "venv");
  tree.set_variable("PYTHONUSERBASE", "user");
  const auto found_with = [&](const char* setting) {
    tree.write("venv/pyvenv.cfg", text("home = {}\r\n{}\r\n", tree / "base/bin", setting));
    return tree.paths(tree.new_loader().find(kLeaf));
  };
  EXPECT_EQ(found_with("include-system-site-packages = false"),
            Strings(all.begin(), all.begin() + 3));
  EXPECT_EQ(found_with("Include-System-Site-Packages=True"), all);
}

ISOLATED_TEST(Search, TheWheelsBesideOursOrBesideTheHostsHipAreFound) {
  const std::string program = tree.install_lister("target/rocm_dispatch/bin/program");
  const Strings files = leaves_in(tree, {"target/_rocm_sdk_libraries/lib"});
  EXPECT_THAT(output_of(tree, "'" + program + "'"), ElementsAre(testing::_, files[0]));
  EXPECT_TRUE(tree.new_loader().find(kLeaf).empty());
  host_loads(tree.install("hip6", "target/_rocm_sdk_core/lib/libamdhip64.so.6"));
  EXPECT_EQ(tree.paths(tree.new_loader().find(kLeaf)), files);
}

ISOLATED_TEST(Search, WhatWeLoadedOurselvesKeepsItsPlace) {
  const Strings files = leaves_in(tree, {"opt/rocm/lib", "usr/lib"});
  tree.load(files[1]);
  EXPECT_EQ(tree.paths(tree.new_loader().find(kLeaf)), files);
}

}  // namespace
}  // namespace rocd::impl
