// For holding our declarations of a vendor's functions to the vendor's own.
#pragma once

#include <cstddef>
#include <type_traits>

namespace rocd::impl {

/// A type as our tables declare it: an enum as int, and a pointer to a struct as void*.
template <class T>
struct Plain {
  using type = std::conditional_t<std::is_class_v<T>,
                                  std::conditional_t<std::is_const_v<T>, const void, void>, T>;
};
template <class T>
  requires std::is_enum_v<T> && (sizeof(T) == sizeof(int))
struct Plain<T> {
  using type = int;
};
template <class T>
struct Plain<T*> {
  using type = typename Plain<T>::type*;
};
template <class Result, class... Parameters>
struct Plain<Result(Parameters...)> {
  using type = typename Plain<Result>::type(typename Plain<Parameters>::type...);
};

template <class Theirs, class Ours>
inline constexpr bool kAgree =
    std::is_same_v<typename Plain<Theirs>::type, typename Plain<Ours>::type>;

}  // namespace rocd::impl

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments form types.
#define SAME_SIGNATURE(name, ours) static_assert(rocd::impl::kAgree<decltype(::name), ours>);
#define SAME_AS_IN(api, name) SAME_SIGNATURE(name, std::remove_pointer_t<decltype(api::name)>)
#define CHECK_IF_true(name, ours) SAME_SIGNATURE(name, ours)
#define CHECK_IF_false(name, ours)
// NOLINTEND(bugprone-macro-parentheses)
