// An argument struct as a table, from which files are read and written.
#pragma once

#include <rocm_dispatch/rocm_dispatch.h>

#include <cstddef>
#include <span>
#include <type_traits>

namespace rocd::impl {

struct Struct;

/// An option with which a file stores two dimensions swapped. They count from the last.
struct Transposition {
  const char *option, *plain, *swapped;
  int first, second;
};

struct Field {
  enum Kind { kTensor, kStruct, kChoice, kInteger, kFloat, kDouble };
  /// Of a struct: kInput and kOutput override those of its tensors.
  enum Role { kInput, kOutput, kAsInside };
  /// How a case file treats an option: it holds it, works it out, or cannot have it.
  enum InCases { kStored, kDerived, kRefused };

  const char* name;
  Kind kind;
  std::size_t offset;
  Role role = kInput;
  bool is_optional = kind != kTensor;

  // Tensors.
  int min_rank = 0, max_rank = ROCD_MAX_RANK;
  const Transposition* transposition = nullptr;
  bool broadcasts = false;
  bool is_index = false;  ///< int32 to the library, and also I64 in a file.
  /// A tensor that this one may be. A record says so with `same_flag`, or else by leaving it out.
  const char* same_as = nullptr;
  const char* same_flag = nullptr;

  // Options. 0 is absent, unless a bit of the struct's `present` says otherwise.
  uint32_t presence = 0;
  std::span<const char* const> choices;  ///< The names of 1, 2 and so on.
  InCases in_cases = kStored;

  const Struct* inside = nullptr;

  template <class Member>
  static constexpr Kind kind_of() {
    if (std::is_same_v<Member, const rocd_tensor*>) return kTensor;
    if (std::is_pointer_v<Member>) return kStruct;
    if (std::is_floating_point_v<Member>) return sizeof(Member) == sizeof(float) ? kFloat : kDouble;
    return sizeof(Member) == sizeof(int32_t) ? kChoice : kInteger;
  }
};

/// It starts with `struct_size`, and then any `present`.
struct Struct {
  uint32_t size;
  std::span<const Field> fields;
};

/// The start of a Field's initialiser.
#define ROCD_FIELD_NAMED(Args, member, text) \
  .name = (text), .kind = Field::kind_of<decltype(Args::member)>(), .offset = offsetof(Args, member)
#define ROCD_FIELD(Args, member) ROCD_FIELD_NAMED(Args, member, #member)

}  // namespace rocd::impl
