// The provider through the public interface. A process can hold only one AOTriton, so run one test
// at a time, as ctest does.
//
// With ROCD_TEST_AOTRITON_DIR naming a folder of real installs, laid out like the stand-ins', the
// EachRelease tests run those on the machine's own GPU.
#pragma once

#include <dlfcn.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <limits>
#include <sstream>

#include "standin_hip.hpp"
#include "trial.hpp"

namespace rocd::test {

using reference::Type;
using testing::HasSubstr;

inline constexpr rocd_causal kTopLeft = ROCD_CAUSAL_TOP_LEFT;
inline constexpr rocd_causal kBottomRight = ROCD_CAUSAL_BOTTOM_RIGHT;
inline constexpr double kHidden = -std::numeric_limits<double>::infinity();

inline Context make_context(const std::string& release, const std::string& machine,
                            const char* provider = "aotriton") {
  const char* real = std::getenv("ROCD_TEST_AOTRITON_DIR");
  const std::string prefix = std::string(real ? real : TEST_DIR "/aotriton") + "/" + release;
  const std::string sysroot = real ? "" : TEST_DIR "/machines/" + machine;
  return Context({.flags = ROCD_CONTEXT_IGNORE_ENVIRONMENT,
                  .lib_path = prefix.c_str(),
                  .provider = provider,
                  .sysroot = sysroot.c_str(),
                  .probe = ROCD_OFF,
                  .log_level = ROCD_LOG_OFF});
}

template <class Function>
Error error_of(Function function) {
  try {
    function();
  } catch (const Error& error) {
    return error;
  }
  return {ROCD_OK, ""};
}

struct Release {
  int minor, patch;
  auto operator<=>(const Release&) const = default;
};

inline std::ostream& operator<<(std::ostream& stream, Release release) {
  return stream << "0." << release.minor << "." << release.patch;
}

/// The stand-ins of release 0.`minor` and later.
inline auto releases_from(int minor) {
  std::vector<Release> releases;
  std::istringstream names(STANDIN_RELEASES);
  int major = 0;
  char dot = 0;
  for (Release release{}; names >> major >> dot >> release.minor >> dot >> release.patch;) {
    if (release.minor >= minor) releases.push_back(release);
  }
  return testing::ValuesIn(releases);
}

class EachRelease : public testing::TestWithParam<Release> {
 protected:
  /// A call is either served and right, or declined with nothing written.
  bool serves(const Shape& shape) {
    Trial trial(context, shape);
    const Error error = error_of([&] {
      trial.prepare();
      trial.run();
    });
    if (error.status() == ROCD_OK) {
      EXPECT_TRUE(trial.is_right());
      return true;
    }
    EXPECT_EQ(error.status(), ROCD_UNSUPPORTED) << error.what();
    EXPECT_THAT(error.what(), testing::Not(HasSubstr("failed on"))) << "it reached AOTriton";
    EXPECT_TRUE(trial.is_untouched());
    return false;
  }

  static bool since(int minor, int patch = 0) { return GetParam() >= Release{minor, patch}; }
  static bool takes_bias() { return since(8, 2) && GetParam().minor != 10; }

  Context context = make_context(testing::PrintToString(GetParam()), "aotriton");
};

/// The stand-in HIP's function, once the library has loaded it.
#define HIP(name)                      \
  reinterpret_cast<decltype(&(name))>( \
      dlsym(dlopen("libamdhip64.so.7", RTLD_NOW | RTLD_NOLOAD), #name))

class Aotriton : public testing::Test {
 protected:
  [[nodiscard]] std::string verdict(const Attention& call) const { return context.explain(call); }

  static Tensor planned(const Dims& shape, rocd_dtype dtype = f16) {
    return {nullptr, dtype, shape, gpu(0)};
  }

  static Attention planned_call(const Dims& shape) {
    return {planned(shape), planned(shape), planned(shape), planned(shape)};
  }

  static void expect_capture_once_prepared(const Trial& trial, const Stream& stream) {
    const CallOptions on_stream = {.stream = stream.get()};
    void* graph = nullptr;
    const auto capture = [&] {
      EXPECT_EQ(HIP(hipStreamBeginCapture)(stream.get(), standin_hip::kCaptureGlobal), 0);
      const Error error = error_of([&] { trial.run(on_stream); });
      EXPECT_EQ(HIP(hipStreamEndCapture)(stream.get(), &graph), 0);
      return error.status();
    };
    EXPECT_EQ(capture(), ROCD_NOT_PREPARED);
    trial.prepare(on_stream);
    EXPECT_TRUE(trial.is_untouched());
    ASSERT_EQ(capture(), ROCD_OK);

    void* executable = nullptr;
    ASSERT_EQ(HIP(hipGraphInstantiate)(&executable, graph, nullptr, nullptr, 0), 0);
    for (int replay = 0; replay < 2; ++replay) {
      trial.spoil_outputs(stream.get());
      ASSERT_EQ(HIP(hipGraphLaunch)(executable, stream.get()), 0);
      EXPECT_TRUE(trial.is_right(stream.get())) << "replay " << replay;
    }
  }

  Context context = make_context("0.13.0-hip7", "aotriton_hip7");
};

}  // namespace rocd::test
