#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>

#include "support/error.hpp"
#include "support/settings.hpp"
#include "support/version.hpp"

namespace rocd::impl {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class SettingsTest : public testing::Test {
 protected:
  void SetUp() override {
    clearenv();
    setenv("HOME", "/home/user", 1);
  }

  static Settings with(const char* variable, const char* value) {
    setenv(variable, value, 1);
    return read_settings({});
  }
};

TEST_F(SettingsTest, PathListsAreReadAsPeopleTypeThem) {
  const std::string here = std::filesystem::current_path();
  EXPECT_THAT(
      with("ROCM_DISPATCH_LIB_PATH", " /a/ ::\"/with space\":~/lib:/a:'/b//c/.':lib\r\n").lib_path,
      ElementsAre("/a", "/with space", "/home/user/lib", "/b/c", here + "/lib"));
  EXPECT_THAT(with("ROCM_DISPATCH_LIB_PATH", "\"/a:/b\"").lib_path, ElementsAre("/a", "/b"));
  EXPECT_THAT(with("ROCM_DISPATCH_LIB_PATH", "\"/a\":\"/b\"").lib_path, ElementsAre("/a", "/b"));
  EXPECT_THAT(with("ROCM_DISPATCH_LIB_PATH", ":").lib_path, ElementsAre());
}

TEST_F(SettingsTest, SwitchesAndLevelsIgnoreCaseAndQuotes) {
  for (const char* on : {"1", "true", "ON", " Yes ", "'1'"}) {
    EXPECT_TRUE(with("ROCM_DISPATCH_HERMETIC", on).hermetic) << on;
  }
  for (const char* off : {"0", "OFF", "False", "\"no\""}) {
    EXPECT_FALSE(with("ROCM_DISPATCH_PROBE", off).probe) << off;
  }
  EXPECT_TRUE(with("ROCM_DISPATCH_PROBE", "Auto").probe);
  EXPECT_EQ(with("ROCM_DISPATCH_LOG", "DEBUG").log_level, ROCD_LOG_DEBUG);
  EXPECT_EQ(with("ROCM_DISPATCH_LOG", "").log_level, ROCD_LOG_WARN);
  EXPECT_THAT(with("ROCM_DISPATCH_LOG", "loud").warnings.at(0).message, HasSubstr("\"loud\""));
}

TEST_F(SettingsTest, ABadValueNamesItsVariable) {
  const std::pair<const char*, const char*> kCases[] = {
      {"ROCM_DISPATCH_HERMETIC", "maybe"},  {"ROCM_DISPATCH_NUM_THREADS", "-2"},
      {"ROCM_DISPATCH_NUM_THREADS", "4x"},  {"ROCM_DISPATCH_NUM_THREADS", "4097"},
      {"ROCM_DISPATCH_PROBE_TIMEOUT", "0"}, {"ROCM_DISPATCH_SYSROOT", "/no/such/place"}};
  for (const auto& bad : kCases) {
    EXPECT_THAT([&] { with(bad.first, bad.second); },
                ThrowsMessage<Error>(testing::AllOf(HasSubstr(bad.first), HasSubstr(bad.second))));
    unsetenv(bad.first);
  }
}

TEST_F(SettingsTest, AMistypedNameIsReportedWithTheNearest) {
  EXPECT_THAT(with("ROCM_DISPATCH_LOG", "off").warnings, testing::IsEmpty());
  for (const char* name : {"ROCM_DISPATCH_LIBPATH", "rocm_dispatch_lib_path"}) {
    const std::vector<Reason> warnings = with(name, "/a").warnings;
    ASSERT_EQ(warnings.size(), 1U);
    EXPECT_THAT(warnings[0].message, HasSubstr(name));
    EXPECT_THAT(warnings[0].fix, HasSubstr("ROCM_DISPATCH_LIB_PATH"));
    unsetenv(name);
  }
}

TEST_F(SettingsTest, OptionsComeBeforeVariablesAndThoseBeforeDefaults) {
  EXPECT_EQ(read_settings({}).home, "/home/user/.cache/rocm-dispatch");
  EXPECT_EQ(with("XDG_CACHE_HOME", "/cache/").home, "/cache/rocm-dispatch");
  EXPECT_EQ(with("ROCM_DISPATCH_HOME", "~/x").home, "/home/user/x");
  EXPECT_EQ(read_settings({.home = "/given"}).home, "/given");
  EXPECT_EQ(read_settings({.flags = ROCD_CONTEXT_IGNORE_ENVIRONMENT}).home, "/cache/rocm-dispatch");
  EXPECT_EQ(with("OMP_NUM_THREADS", "6,2").num_threads, 6);
  EXPECT_EQ(with("ROCM_DISPATCH_NUM_THREADS", "3").num_threads, 3);
  EXPECT_EQ(read_settings({.num_threads = 5}).num_threads, 5);
}

TEST(Text, ControlCharactersAndBadUtf8AreEscaped) {
  EXPECT_EQ(printable("caf\xc3\xa9 \xf0\x9f\x98\x80"), "caf\xc3\xa9 \xf0\x9f\x98\x80");
  EXPECT_EQ(printable("a\x1b[2J\n\x7f"), "a\\x1b[2J\\x0a\\x7f");
  EXPECT_EQ(printable("\xc2\x9b \xc0\xaf \xed\xa0\x80 \xe2\x82"),
            "\\xc2\\x9b \\xc0\\xaf \\xed\\xa0\\x80 \\xe2\\x82");
}

TEST(Versions, CompareFieldByField) {
  EXPECT_EQ(Version::parse("0.11.2b"), (Version{0, 11, 2}));
  EXPECT_EQ(Version::parse("7."), (Version{7, 0, 0}));
  EXPECT_GT(Version::parse("7.14"), Version::parse("7.2"));
  EXPECT_LT(Version::parse("7.14"), Version::parse("8.0"));
  EXPECT_FALSE(Version::parse("-1"));
  EXPECT_FALSE(Version::parse("99999999999"));
}

}  // namespace
}  // namespace rocd::impl
