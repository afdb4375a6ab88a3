// A process gets one HIP runtime.
#include <dlfcn.h>

#include "support/error.hpp"
#include "tree.hpp"

namespace rocd::impl {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Property;
using testing::StartsWith;
using testing::Throws;

const std::string kSystemHip = "opt/rocm/lib/libamdhip64.so.6";
const std::string kWheel = "venv/lib/python3.12/site-packages/torch/lib/";

Strings rejections(const Tree& tree, const HipChoice& choice) {
  Strings lines;
  for (const auto& [path, reason] : choice.rejected) {
    lines.push_back(tree.without_root(path) + " " + tree.describe(reason));
  }
  return lines;
}

void expect_no_device(Loader& loader, const testing::Matcher<const char*>& message) {
  EXPECT_THAT([&] { loader.hip(); }, Throws<Error>(AllOf(Property(&Error::status, ROCD_NO_DEVICE),
                                                         Property(&Error::what, message))));
}

ISOLATED_TEST(HipChoice, TakesTheFirstThatWorksAndLoadsNothing) {
  tree.install("leaf", "named/libamdhip64.so");
  tree.install("hip7", "named/libamdhip64.so.7");
  tree.install("hip5", "opt/rocm/lib/libamdhip64.so.5");
  tree.install("hip6", kSystemHip);
  Loader& loader = tree.new_loader({"named"});
  const HipChoice choice = loader.choose_hip();
  EXPECT_EQ(choice.file->path, tree / kSystemHip);
  EXPECT_FALSE(choice.already_loaded || choice.problem);
  EXPECT_THAT(rejections(tree, choice),
              ElementsAre(StartsWith("named/libamdhip64.so.7 missing_dependency"),
                          StartsWith("named/libamdhip64.so not_hip_runtime"),
                          StartsWith("opt/rocm/lib/libamdhip64.so.5 second_hip_runtime")));
  EXPECT_EQ(tree.loaded(), Strings{});

  loader.hip();
  EXPECT_EQ(tree.loaded(), Strings{kSystemHip});
  EXPECT_EQ(loader.choose_hip().file->origin, "/opt/rocm*");
  EXPECT_THAT(tree.warnings,
              ElementsAre(StartsWith("named/libamdhip64.so.7, from ROCM_DISPATCH_LIB_PATH, is not"),
                          HasSubstr("it lacks hipRuntimeGetVersion")));
}

ISOLATED_TEST(HipChoice, ReadsVersionsFromFilesThatAgreeWithTheSoname) {
  const auto version_in = [&](const char* prefix) {
    return tree.new_loader({prefix}).choose_hip().version;
  };
  tree.install("hip6", "rocm/lib/libamdhip64.so.6.14.60200");
  tree.link("rocm/lib/libamdhip64.so", "libamdhip64.so.6.14.60200");
  tree.write("rocm/.info/version", "10.0.0-66\n");
  EXPECT_EQ(version_in("rocm"), (Version{6, 14, 60200}));
  EXPECT_EQ(tree.new_loader({"rocm"}).choose_hip().rocm_version, "10.0.0-66");

  tree.install("hip6", "torch/lib/libamdhip64.so");
  EXPECT_EQ(version_in("torch"), (Version{6}));
  tree.write("torch/version.py", "cuda = None\nhip: Optional[str] = '6.2.41133-dd7f'\n");
  EXPECT_EQ(version_in("torch"), (Version{6, 2, 41133}));

  tree.install("hip6", "sdk/lib/libamdhip64.so.6");
  tree.write("sdk/share/hip/version", "HIP_VERSION_MAJOR=6\nHIP_VERSION_MINOR=4\n");
  EXPECT_EQ(version_in("sdk"), (Version{6, 4}));
  tree.write("sdk/share/hip/version", "HIP_VERSION_MAJOR=5\nHIP_VERSION_MINOR=7\n");
  EXPECT_EQ(version_in("sdk"), (Version{6}));
}

ISOLATED_TEST(HipChoice, WithNoneTheErrorGivesTheWholeSearch) {
  tree.write(kSystemHip, "");
  tree.install("hip6", "app/libamdhip64.so.6");
  tree.install("hip6_user", "app/libuser.so");
  Loader& loader = tree.new_loader();
  expect_no_device(loader, AllOf(HasSubstr(tree / "opt/rocm/lib;"), HasSubstr("it is empty")));
  EXPECT_THAT(tree.verdict("app/libuser.so"), StartsWith("no_hip_runtime"));
}

ISOLATED_TEST(HipChoice, IsOneForAllLoaders) {
  tree.install("hip_renamed", "any name");
  tree.install("hip6", kSystemHip);
  const Hip* first = &tree.new_loader({"any name"}).hip();
  EXPECT_EQ(&tree.new_loader().hip(), first);
  EXPECT_EQ(tree.loaded(), Strings{"any name"});
}

ISOLATED_TEST(HipChoice, FallsOnIfDlopenFailsAndLeavesNothingOfTheFirst) {
  for (const std::string folder : {"named/", "opt/rocm/lib/"}) {
    tree.install(folder == "named/" ? "hip_refused" : "hip7", folder + "libamdhip64.so.7");
    tree.install("hsa", folder + "libhsa-runtime64.so.1");
  }
  tree.install("hip7_user", "app/libuser.so");
  Loader& loader = tree.new_loader({"named"});
  EXPECT_EQ(loader.choose_hip().file->path, tree / "named/libamdhip64.so.7");
  EXPECT_EQ(call(tree.load("app/libuser.so"), "user"), 107);
  EXPECT_THAT(tree.loaded(), ElementsAre("opt/rocm/lib/libhsa-runtime64.so.1",
                                         "opt/rocm/lib/libamdhip64.so.7", "app/libuser.so"));
  EXPECT_THAT(rejections(tree, loader.choose_hip()), ElementsAre(HasSubstr("load_failed")));
  EXPECT_THAT(tree.warnings, ElementsAre(HasSubstr("the dynamic linker refused it")));
}

ISOLATED_TEST(HipChoice, AWheelsRuntimeIsTheOneThatALaterImportGets) {
  tree.install("hip6", kSystemHip);
  tree.install("hip6", kWheel + "libamdhip64.so");
  tree.set_variable("VIRTUAL_ENV", "venv");
  tree.new_loader().hip();
  host_loads(tree.install("wheel_hip_user", kWheel + "libtorch_hip.so"));
  EXPECT_THAT(tree.loaded(), ElementsAre(kWheel + "libamdhip64.so", kWheel + "libtorch_hip.so"));
}

ISOLATED_TEST(HipChoice, TheHostsRuntimeWinsAndNothingMayBringAnother) {
  host_loads(tree.install("hip6", "wheel/libamdhip64.so"));
  tree.install("hip7", "opt/rocm/lib/libamdhip64.so.7");
  tree.install("hip7_user", "opt/rocm/lib/libuser7.so");
  tree.install("hip6_user", "opt/rocm/lib/libuser6.so");
  Loader& loader = tree.new_loader();
  EXPECT_TRUE(loader.choose_hip().already_loaded);
  EXPECT_EQ(loader.choose_hip().version, (Version{6}));
  EXPECT_EQ(tree.verdict("opt/rocm/lib/libuser7.so"),
            "second_hip_runtime: libuser7.so needs libamdhip64.so.7 (opt/rocm/lib/libamdhip64.so.7)"
            ", but the process's one HIP runtime is libamdhip64.so.6 (wheel/libamdhip64.so)");
  EXPECT_THAT(tree.verdict("opt/rocm/lib/libamdhip64.so.7"), StartsWith("second_hip_runtime"));
  loader.hip();
  EXPECT_EQ(call(tree.load("opt/rocm/lib/libuser6.so"), "user"), 106);
  EXPECT_THAT(tree.loaded(), ElementsAre("wheel/libamdhip64.so", "opt/rocm/lib/libuser6.so"));
}

ISOLATED_TEST(HipChoice, ASecondRuntimeIsRecognisedBeforeTheFirstIsLoaded) {
  tree.install("hip6", kSystemHip);
  tree.install("hip7_user", "absent/libuser.so");
  tree.install("wheel_hip_user", "wheel/libuser.so");
  tree.install("hip6", "wheel/libamdhip64.so");
  tree.install("renamed_hip_user", "renamed/libuser.so");
  tree.install("hip_renamed", "renamed/libcompute.so");
  for (const auto& [folder, second] : {std::pair{"absent", "needs libamdhip64.so.7"},
                                       {"wheel", "wheel/libamdhip64.so"},
                                       {"renamed", "renamed/libcompute.so"}}) {
    EXPECT_THAT(tree.verdict(text("{}/libuser.so", folder)),
                AllOf(StartsWith("second_hip_runtime"), HasSubstr(second), HasSubstr(kSystemHip)));
  }
}

ISOLATED_TEST(HipChoice, ALibraryGetsTheChosenRuntimeAndItsHsaRatherThanItsOwn) {
  for (const std::string folder : {"app/", "opt/rocm/lib/"}) {
    tree.install("hip7", folder + "libamdhip64.so.7");
    tree.install("hsa", folder + "libhsa-runtime64.so.1");
  }
  tree.install("hip7_user", "app/libuser.so");
  const Strings expected = {"opt/rocm/lib/libhsa-runtime64.so.1", "opt/rocm/lib/libamdhip64.so.7",
                            "app/libuser.so"};
  EXPECT_EQ(tree.paths(tree.plan("app/libuser.so").files), expected);
  tree.load("app/libuser.so");
  EXPECT_EQ(tree.loaded(), expected);
}

ISOLATED_TEST(HipChoice, TwoThatTheHostLoadedAreBothNamed) {
  host_loads(tree.install("hip6", "first.so"));
  host_loads(tree.install("hip_tracer", "tracer.so"));
  tree.install("hip6_user", "libuser.so");
  Loader& loader = tree.new_loader();
  loader.hip();
  host_loads(tree.install("hip_renamed", "second.so"));
  expect_no_device(loader, HasSubstr(tree / "first.so and " + tree / "second.so"));
  EXPECT_THAT(tree.verdict("libuser.so"), StartsWith("two_hip_runtimes"));
  tree.install("leaf", "libleaf.so");
  EXPECT_EQ(tree.verdict("libleaf.so"), "accepted");
}

ISOLATED_TEST(HipChoice, LoadingItDoesNotReorderTheSearch) {
  tree.install("hip6", kSystemHip);
  tree.install("leaf", "opt/rocm/lib/libleaf.so");
  tree.install("leaf", "conda/lib/libleaf.so");
  tree.set_variable("CONDA_PREFIX", "conda");
  Loader& loader = tree.new_loader();
  loader.hip();
  EXPECT_THAT(tree.paths(loader.find({[](std::string_view name) { return name == "libleaf.so"; }})),
              ElementsAre("conda/lib/libleaf.so", "opt/rocm/lib/libleaf.so"));
}

ISOLATED_TEST(HipChoice, ALibraryPathThatTheHostSetItselfLeadsHipNowhere) {
  tree.install("hip5", "opt/rocm/lib/libamdhip64.so.5");
  tree.install("comgr", "late/libamd_comgr.so.2");
  tree.set_variable("LD_LIBRARY_PATH", "late");
  tree.new_loader().hip();
  EXPECT_THAT(tree.loaded(), testing::Contains("late/libamd_comgr.so.2"));
}

ISOLATED_TEST(HipChoice, ItsCodeObjectManagerIsThereWhenItAsksByName) {
  tree.install("hip5", "home/store/hip/lib/libamdhip64.so.5");
  tree.install("comgr", "home/store/comgr/lib/libamd_comgr.so.2");
  tree.settings.hermetic = true;
  Loader& loader = tree.new_loader();
  const Strings planned = tree.paths(loader.plan(*loader.choose_hip().file).files);
  loader.hip();
  EXPECT_EQ(call(dlopen("libamd_comgr.so.2", RTLD_NOW), "comgr"), 1);
  EXPECT_EQ(tree.loaded(), planned);
  EXPECT_EQ(tree.paths(loader.plan(*loader.choose_hip().file).files), planned);
}

}  // namespace
}  // namespace rocd::impl
