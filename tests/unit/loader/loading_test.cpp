// Resolving dependencies, refusing what would fail or interfere, and loading the rest.
#include <dlfcn.h>
#include <sys/socket.h>
#include <unistd.h>

#include <thread>

#include "loader/load_checks.hpp"
#include "tree.hpp"

namespace rocd::impl {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

/// Each in a directory of its own, with nothing that tells the dynamic linker where.
Strings install_scattered_chain(Tree& tree) {
  const Strings files = {"opt/rocm/lib/libleaf.so.1", "named/libmiddle.so.1", "app/libtop.so"};
  tree.install("leaf", files[0]);
  tree.install("middle", files[1]);
  tree.install("top", files[2]);
  tree.new_loader({"named"});
  return {files.begin(), files.end()};
}

ISOLATED_TEST(Loading, GoesLeavesFirstAndStaysOutOfTheGlobalScope) {
  const Strings files = install_scattered_chain(tree);
  EXPECT_EQ(tree.paths(tree.plan("app/libtop.so").files), files);
  EXPECT_EQ(tree.loaded(), Strings{});
  void* top = tree.load("app/libtop.so");
  EXPECT_EQ(call(top, "top"), 111);
  EXPECT_EQ(tree.loaded(), files);
  EXPECT_EQ(dlsym(RTLD_DEFAULT, "leaf"), nullptr);
  EXPECT_EQ(tree.load("app/libtop.so"), top);
  EXPECT_EQ(tree.paths(tree.plan("app/libtop.so").files), files);

  EXPECT_EQ(find_symbol(top, "absent"), nullptr);
  EXPECT_EQ(dlerror(), nullptr);
  EXPECT_THAT([&] { call(top, "absent"); }, ThrowsMessage<Declined>(HasSubstr("export absent")));
}

ISOLATED_TEST(Loading, APlanCanBeReplayedWithoutALoader) {
  install_scattered_chain(tree);
  Strings paths;
  for (const FoundFile& file : tree.plan("app/libtop.so").files) paths.push_back(file.path);
  EXPECT_THROW(load_exactly({paths.back()}), Declined);
  EXPECT_THROW(load_exactly({"libm.so.6"}), Declined);
  paths.insert(paths.begin(), tree.install("false_libstdcxx", "libstdc++.so.6"));
  EXPECT_EQ(call(load_exactly(paths), "top"), 111);
  EXPECT_EQ(tree.loaded().size(), 3U);
}

ISOLATED_TEST(Loading, TheLinkerMayNotSwapAFileThatItRefusedForAnother) {
  tree.install("leaf", "lib/libleaf.so.1");
  const Strings paths = {tree.install("leaf_refused", "planned/libleaf.so.1"),
                         tree.install("middle_runpath", "lib/libmiddle.so.1")};
  EXPECT_THAT([&] { load_exactly(paths); }, ThrowsMessage<Declined>(HasSubstr(paths[0])));
  EXPECT_EQ(tree.loaded(), Strings{});
}

ISOLATED_TEST(Loading, NamesTheChainToAMissingDependency) {
  tree.install("top", "lib/libtop.so");
  tree.install("middle", "lib/libmiddle.so.1");
  tree.write("lib/libleaf.so.1", "");
  EXPECT_EQ(tree.verdict("lib/libtop.so"),
            "missing_dependency: libtop.so -> libmiddle.so.1 needs libleaf.so.1, which was not "
            "found; lib/libleaf.so.1 is of no use: it is not an ELF file: it is empty");
  EXPECT_THROW(tree.load("lib/libtop.so"), Declined);
  EXPECT_EQ(tree.loaded(), Strings{});

  tree.install("leaf", "elsewhere/any name");
  tree.new_loader({"elsewhere/any name"});
  EXPECT_EQ(call(tree.load("lib/libtop.so"), "top"), 111);
}

ISOLATED_TEST(Loading, PrefersWhatIsLoadedThenRunPathsThenNeighbours) {
  tree.install("middle_runpath", "lib/libmiddle.so.1");
  tree.install("leaf", "here/libleaf.so.1");
  ASSERT_EQ(chdir((tree / "here").c_str()), 0);
  const auto leaf_used = [&] {
    tree.new_loader({"named"});
    return tree.paths(tree.plan("lib/libmiddle.so.1").files).front();
  };
  for (const char* path :
       {"named/libleaf.so.1", "lib/libleaf.so.1", "lib/../private/libleaf.so.1"}) {
    tree.install("leaf", path);
    EXPECT_EQ(leaf_used(), path);
  }
  host_loads(tree.install("leaf_sysv", "host/renamed"));
  EXPECT_EQ(leaf_used(), "host/renamed");
  unlink((tree / "host/renamed").c_str());
  EXPECT_EQ(call(tree.load("lib/libmiddle.so.1"), "middle"), 12);
}

ISOLATED_TEST(Loading, AnRpathAlsoServesDependenciesOfDependencies) {
  tree.install("top_rpath", "lib/libtop.so");
  tree.install("middle", "lib/libmiddle.so.1");
  tree.install("leaf", "lib/libleaf.so.1");
  tree.install("leaf_sysv", "private/libleaf.so.1");
  EXPECT_EQ(call(tree.load("lib/libtop.so"), "top"), 112);
}

ISOLATED_TEST(Loading, FindsASonameUnderAWheelsUnversionedFileName) {
  tree.install("middle", "torch/libmiddle.so");
  tree.install("leaf", "torch/libleaf.so");
  EXPECT_EQ(call(tree.load("torch/libmiddle.so"), "middle"), 11);
}

ISOLATED_TEST(Loading, AFileNameThatIsNotTheSonameServesOnlyWhereTheLinkerLooks) {
  tree.install("middle_by_file_name", "alone/libmiddle.so");
  tree.install("middle_by_file_name", "torch/libmiddle.so");
  tree.install("leaf", "torch/libleaf.so");
  tree.new_loader({"torch"});
  EXPECT_THAT(tree.verdict("alone/libmiddle.so"),
              HasSubstr("torch/libleaf.so is of no use: its SONAME is \"libleaf.so.1\""));
  EXPECT_EQ(call(tree.load("torch/libmiddle.so"), "middle"), 11);
  EXPECT_EQ(call(tree.load("alone/libmiddle.so"), "middle"), 11);
}

ISOLATED_TEST(Loading, ADependencyMayUseASiblingThatItDoesNotName) {
  tree.install("top_both", "lib/libtop.so");
  tree.install("middle_underlinked", "lib/libmiddle.so.1");
  tree.install("leaf", "lib/libleaf.so.1");
  EXPECT_EQ(call(tree.load("lib/libtop.so"), "top"), 111);
}

ISOLATED_TEST(Loading, DependenciesMayFormACycle) {
  tree.install("middle_runpath", "lib/libmiddle.so.1");
  tree.install("leaf_cyclic", "lib/libleaf.so.1");
  EXPECT_EQ(call(tree.load("lib/libmiddle.so.1"), "middle"), 18);
}

ISOLATED_TEST(Loading, AnUndefinedSymbolNamesBothFiles) {
  tree.install("middle", "lib/libmiddle.so.1");
  tree.install("leaf_hollow", "lib/libleaf.so.1");
  EXPECT_EQ(tree.verdict("lib/libmiddle.so.1"),
            "missing_symbol: lib/libmiddle.so.1 needs leaf, which is not in lib/libleaf.so.1");
}

ISOLATED_TEST(Loading, OnlyTheGlobalScopeSuppliesWhatNoDependencyDoes) {
  tree.install("middle_underlinked", "libmiddle.so.1");
  host_loads(tree.install("leaf", "libleaf.so.1"));
  EXPECT_THAT(tree.verdict("libmiddle.so.1"), StartsWith("missing_symbol"));
  host_loads(tree / "libleaf.so.1", RTLD_GLOBAL);
  EXPECT_EQ(call(tree.load("libmiddle.so.1"), "middle"), 11);
}

ISOLATED_TEST(Loading, AnOlderLoadedHsaRuntimeIsNamedWithTheSymbolThatItLacks) {
  tree.install("hsa_user", "new/libuser.so");
  tree.install("hsa", "new/libhsa-runtime64.so.1");
  EXPECT_EQ(tree.verdict("new/libuser.so"), "accepted");
  // Binding to one with no version table at all would end the process.
  for (const std::string old : {"hsa_old", "hsa_unversioned", "hsa_hollow"}) {
    void* library = host_loads(tree.install(old, old + ".so"));
    EXPECT_THAT(tree.verdict("new/libuser.so"),
                AllOf(StartsWith("missing_symbol: new/libuser.so needs hsa_init@ROCR_2"),
                      HasSubstr(old + ".so (already loaded)")));
    dlclose(library);
  }
}

ISOLATED_TEST(Loading, TheCAndCxxRuntimesAreNeverSubstituted) {
  tree.install("false_libutil", "lib/libutil.so.1");
  tree.install("false_libstdcxx", "lib/libstdc++.so.6");
  tree.install("runtime_user", "lib/libuser.so");
  tree.install("new_runtime_user", "lib/libnew.so");
  tree.new_loader({"lib"});
  EXPECT_THAT(tree.verdict("lib/libnew.so"), HasSubstr("needs impostor@GLIBCXX_99"));
  EXPECT_THAT(tree.plan("lib/libnew.so").rejection->fix, HasSubstr("LD_PRELOAD"));
  EXPECT_EQ(find_symbol(tree.load("lib/libuser.so"), "impostor"), nullptr);
  EXPECT_EQ(tree.loaded(), Strings{"lib/libuser.so"});
}

ISOLATED_TEST(Loading, RocmDependenciesStayInsideASysrootOrAHermeticSearch) {
  tree.install("hsa_user", "app/libuser.so");
  EXPECT_THAT(tree.verdict("app/libuser.so"), StartsWith("missing_dependency"));
  tree.install("hsa", "opt/rocm/private/libhsa-runtime64.so.1");
  EXPECT_EQ(tree.verdict("app/libuser.so"), "accepted");

  tree.settings.hermetic = true;
  tree.set_variable("LD_LIBRARY_PATH", "opt/rocm/private");
  tree.new_loader();
  EXPECT_THAT(tree.verdict("app/libuser.so"), StartsWith("missing_dependency"));
  tree.install("middle", "app/libmiddle.so.1");
  tree.install("leaf", "opt/rocm/private/libleaf.so.1");
  EXPECT_EQ(tree.verdict("app/libmiddle.so.1"), "accepted");
}

ISOLATED_TEST(Loading, AnExecutableStackIsRefusedOnlyWhereGlibcWould) {
  EXPECT_FALSE(refuses_executable_stack("2.40", ""));
  EXPECT_TRUE(refuses_executable_stack("2.41", "glibc.rtld.execstack=1"));
  EXPECT_FALSE(refuses_executable_stack("2.42", "a=1:glibc.rtld.execstack=2"));

  tree.install("leaf_execstack", "lib/libleaf.so.1");
  FileCache files;
  const FoundFile middle = files.inspect(tree.install("middle", "lib/libmiddle.so.1"));
  const SearchPath search(tree.settings);
  const auto process = read_process();
  const auto names_the_file = StartsWith("executable_stack: lib/libleaf.so.1 asks");
  process->refuses_executable_stack = true;
  EXPECT_THAT(tree.describe(make_plan({search, *process, files}, middle, {}).rejection),
              names_the_file);
  process->refuses_executable_stack = false;
  const LoadPlan plan = make_plan({search, *process, files}, middle, {});
  EXPECT_EQ(tree.describe(plan.rejection), "accepted");
  EXPECT_THAT(tree.describe(plan.notes.at(0)), names_the_file);
}

TEST(Loading, ALibraryThatTheProgramLinksCanHaveMadeTheStackExecutable) {
  const auto process = read_process();
  EXPECT_FALSE(process->has_executable_stack());
  process->objects.back().segments = {{.p_type = PT_GNU_STACK, .p_flags = PF_R | PF_W | PF_X}};
  EXPECT_TRUE(process->has_executable_stack());
}

ISOLATED_TEST(SecondCopy, LoadsBesideOneThatIsNotInTheGlobalScope) {
  void* first = host_loads(tree.install("leaf", "a/libleaf.so"));
  tree.install("leaf_sysv", "b/libleaf.so");
  tree.install("leaf_unversioned", "c/libleaf.so");
  EXPECT_EQ(call(tree.load("b/libleaf.so"), "leaf"), 2);
  EXPECT_EQ(call(first, "leaf"), 1);
  host_loads(tree / "a/libleaf.so", RTLD_GLOBAL);
  EXPECT_THAT(tree.verdict("c/libleaf.so"),
              StartsWith("second_copy: c/libleaf.so cannot be loaded beside a/libleaf.so: that "
                         "one is in the global scope"));
  EXPECT_EQ(tree.verdict("a/libleaf.so"), "accepted");
}

ISOLATED_TEST(SecondCopy, MayShareOnlyTheStandardLibrarysUniqueSymbols) {
  for (const std::string name : {"leaf_unique", "leaf_unique_std"}) {
    host_loads(tree.install(name, "a/" + name));
    tree.install(name, "b/" + name);
  }
  EXPECT_THAT(tree.verdict("b/leaf_unique"), HasSubstr("the unique symbol _ZN4leaf5cacheE"));
  EXPECT_EQ(tree.verdict("b/leaf_unique_std"), "accepted");
}

ISOLATED_TEST(SecondCopy, IsRefusedIfItsDependencyWouldBindToTheFirst) {
  host_loads(tree.install("leaf", "a/libleaf.so.1"));
  tree.install("leaf_cyclic", "b/libleaf.so.1");
  tree.install("middle", "b/libmiddle.so.1");
  EXPECT_THAT(tree.verdict("b/libleaf.so.1"), HasSubstr("b/libmiddle.so.1 would bind to that"));
}

ISOLATED_TEST(SecondCopy, AFileReplacedSinceItWasLoadedIsNotMistakenForIt) {
  const std::string path = tree.install("leaf", "libleaf.so");
  tree.load("libleaf.so");
  EXPECT_EQ(tree.verdict("libleaf.so"), "accepted");
  ASSERT_EQ(rename(tree.install("leaf_hollow", "upgrade").c_str(), path.c_str()), 0);
  EXPECT_THAT(tree.verdict("libleaf.so"), StartsWith("file_changed: it has been replaced"));
}

ISOLATED_TEST(Threads, RaceToFindAndLoadTheSameLibrary) {
  const Strings files = install_scattered_chain(tree);
  Loader& loader = tree.new_loader({"named", "app"});
  const Wanted top{[](std::string_view name) { return name == "libtop.so"; }};
  {
    std::vector<std::jthread> threads(8);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] { EXPECT_EQ(call(loader.load(loader.find(top)[0]), "top"), 111); });
    }
  }
  EXPECT_EQ(tree.loaded(), files);
}

ISOLATED_TEST(Threads, AChildForkedWhileAnotherThreadIsInDlopenCanLoad) {
  constexpr int kBlockingSocket = 100;
  int sockets[2];
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
  ASSERT_EQ(dup2(sockets[1], kBlockingSocket), kBlockingSocket);
  tree.install("leaf_blocking", "libblocking.so");
  install_scattered_chain(tree);
  const std::jthread loading([&] { EXPECT_EQ(call(tree.load("libblocking.so"), "leaf"), 7); });
  char byte = 0;
  EXPECT_EQ(read(sockets[0], &byte, 1), 1);
  in_child([&] {
    EXPECT_EQ(call(tree.load("app/libtop.so"), "top"), 111);
    EXPECT_THROW(tree.load("libblocking.so"), Declined);
  });
  EXPECT_EQ(write(sockets[0], &byte, 1), 1);
}

ISOLATED_TEST(Threads, AChildForkedWhileAnotherThreadHoldsTheCachesCanLoad) {
  install_scattered_chain(tree);
  std::atomic<bool> holding = false;
  const std::jthread holder([&] {
    const auto lock = lock_caches();
    holding = true;
    holding.notify_one();
    usleep(100'000);
  });
  holding.wait(false);
  in_child([&] { EXPECT_EQ(call(tree.load("app/libtop.so"), "top"), 111); });
}

ISOLATED_TEST(Loading, TheHipRuntimesOwnInstallComesBeforeARunPathIntoAnother) {
  tree.install("system_hsa_user", "lib/libuser.so");
  tree.install("hsa", "opt/rocm/lib/libhsa-runtime64.so.1");
  host_loads(tree.install("hip6", "site/_rocm_sdk_core/lib/libamdhip64.so.6"));
  EXPECT_THAT(tree.paths(tree.plan("lib/libuser.so").files),
              testing::Contains("opt/rocm/lib/libhsa-runtime64.so.1"));
  const std::string own = "site/_rocm_sdk_libraries/lib/libhsa-runtime64.so.1";
  tree.install("hsa", own);
  tree.new_loader();
  EXPECT_THAT(tree.paths(tree.plan("lib/libuser.so").files), testing::Contains(own));
}

ISOLATED_TEST(Smi, IsNotLoadedBesideAnAmdSmiThatWouldReplaceItsSymbols) {
  tree.install("smi", "usr/lib/librocm_smi64.so.1");
  host_loads(tree.install("amd_smi", "host/libamd_smi.so.26"), RTLD_GLOBAL);
  EXPECT_EQ(tree.new_loader().load_smi(), nullptr);
}

ISOLATED_TEST(Smi, IsLoadedIfPresent) {
  host_loads(tree.install("amd_smi", "host/libamd_smi.so.26"));
  EXPECT_EQ(tree.new_loader().load_smi(), nullptr);
  tree.write("opt/rocm/lib/librocm_smi64.so", "");
  tree.install("smi", "usr/lib/librocm_smi64.so.1");
  void* smi = tree.new_loader().load_smi();
  tree.install("smi", "named/librocm_smi64.so.1");
  EXPECT_EQ(tree.new_loader({"named"}).load_smi(), smi);
  EXPECT_THAT(tree.loaded(), ElementsAre("host/libamd_smi.so.26", "usr/lib/librocm_smi64.so.1"));
}

}  // namespace
}  // namespace rocd::impl
