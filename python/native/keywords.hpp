// Python's values as the C interface's.
#pragma once

#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <vector>

#include "library.hpp"

namespace rocd::python {

inline bool is_true(nb::handle value) { return static_cast<bool>(nb::bool_(value)); }

template <class Number>
Number unless_raised(Number number) {
  if (number == static_cast<Number>(-1) && PyErr_Occurred() != nullptr) nb::raise_python_error();
  return number;
}

inline double to_real(nb::handle value) { return unless_raised(PyFloat_AsDouble(value.ptr())); }
inline float to_float(nb::handle value) { return static_cast<float>(to_real(value)); }

// For limits, where any that is too large means the same.
inline int64_t to_limit(nb::handle value) {
  return unless_raised(PyNumber_AsSsize_t(value.ptr(), nullptr));
}

inline int64_t to_size(nb::handle value) {
  int overflow = 0;
  const int64_t size = unless_raised(PyLong_AsLongLongAndOverflow(value.ptr(), &overflow));
  if (overflow != 0) invalid(shown(value) + " is out of range for a size");
  return size;
}

// Modulo 2^64, for seeds and addresses.
inline uint64_t to_bits(nb::handle value) {
  return unless_raised(PyLong_AsUnsignedLongLongMask(value.ptr()));
}

inline void* to_address(nb::handle value) {
  return value.is_none() ? nullptr : reinterpret_cast<void*>(to_bits(value));
}

// A function's **options, as a dict or None. They cost only as far as any are given.
class Keywords {
 public:
  explicit Keywords(nb::handle given) {
    if (given.is_none()) return;
    const auto all = nb::cast<nb::dict>(given);
    untaken_.reserve(all.size());
    for (const auto [name, value] : all) {
      untaken_.emplace_back(nb::cast<std::string_view>(name), value);
    }
  }

  nb::handle take(std::string_view name) {
    const auto found = std::ranges::find(untaken_, name, &Entry::first);
    if (found == untaken_.end()) return nb::none();
    const nb::handle value = found->second;
    untaken_.erase(found);
    return value;
  }

  void refuse_the_rest() const {
    if (untaken_.empty()) return;
    const std::string name(untaken_.front().first);
    throw nb::type_error(("unexpected keyword argument '" + name + "'").c_str());
  }

 private:
  using Entry = std::pair<std::string_view, nb::handle>;
  std::vector<Entry> untaken_;
};

}  // namespace rocd::python
