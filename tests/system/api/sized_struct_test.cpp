// No public struct has grown yet, so these use one that has.
#include "ops/sized_struct.hpp"

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/error.hpp"

namespace rocd::impl {
namespace {

struct Older {
  uint32_t struct_size, flags;
  uint64_t first;
};
struct Own {
  uint32_t struct_size, flags;
  uint64_t first, second;
};
struct Newer {
  uint32_t struct_size, flags;
  uint64_t first, second, third;
};

}  // namespace

template <>
inline constexpr uint32_t kFirstSize<Own> = sizeof(Older);

namespace {

using testing::FieldsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class SizedStruct : public testing::Test {
 protected:
  SizedStruct() { EXPECT_EQ(mprotect(pages_ + page_, page_, PROT_NONE), 0); }
  ~SizedStruct() override { munmap(pages_, 2 * page_); }

  /// The caller's struct as the library sees it. To touch a byte past it is to crash.
  template <class Struct>
  Own* given(const Struct& value) {
    return static_cast<Own*>(std::memcpy(pages_ + page_ - sizeof value, &value, sizeof value));
  }

 private:
  std::size_t page_ = sysconf(_SC_PAGESIZE);
  char* pages_ = static_cast<char*>(
      mmap(nullptr, 2 * page_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
};

TEST_F(SizedStruct, OneOfOurSizeIsNotCopied) {
  const Own* own = given(Own{sizeof(Own), 1, 2, 3});
  EXPECT_EQ(&*InputStruct(own, "own"), own);
}

TEST_F(SizedStruct, WhatAnOlderOneLacksIsAbsent) {
  const InputStruct older(given(Older{sizeof(Older), 1, 2}), "older");
  EXPECT_THAT(*older, FieldsAre(sizeof(Older), 1, 2, 0));
}

TEST_F(SizedStruct, ANewerOneMayNotUseWhatWeLack) {
  const InputStruct newer(given(Newer{sizeof(Newer), 1, 2, 3, 0}), "newer");
  EXPECT_THAT(*newer, FieldsAre(sizeof(Newer), 1, 2, 3));
  const Own* using_more = given(Newer{sizeof(Newer), 1, 2, 3, 4});
  EXPECT_THAT([&] { options_or_defaults(using_more); },
              ThrowsMessage<Error>(HasSubstr("options sets byte 24 of 32")));
}

TEST_F(SizedStruct, ASizeThatNoReleaseHadIsRefused) {
  for (const uint32_t size : {0, 8, 20, 4104}) {
    Own* own = given(Own{size});
    const auto is_refused = ThrowsMessage<Error>(HasSubstr(text("struct_size is {};", size)));
    EXPECT_THAT([&] { options_or_defaults(own); }, is_refused);
    EXPECT_THAT([&] { OutputStruct(own, "own").fill({}); }, is_refused);
  }
}

TEST_F(SizedStruct, OnlyWhatBothSidesKnowIsWritten) {
  Own* older = given(Older{sizeof(Older)});
  OutputStruct(older, "older").fill({0, 1, 2, 3});
  EXPECT_THAT(own_version<Older>(older, sizeof(Older)), FieldsAre(sizeof(Older), 1, 2));

  Own* newer = given(Newer{.struct_size = sizeof(Newer), .third = 9});
  OutputStruct(newer, "newer").fill({0, 1, 2, 3});
  EXPECT_THAT(own_version<Newer>(newer, sizeof(Newer)), FieldsAre(sizeof(Own), 1, 2, 3, 9));
}

}  // namespace
}  // namespace rocd::impl
