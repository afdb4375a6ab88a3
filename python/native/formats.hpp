// The formats' names, which only the library lists.
#pragma once

#include "library.hpp"

namespace rocd::python {

inline int32_t format_code(const char* (*name_of)(int32_t), nb::handle format) {
  const bool is_text = nb::isinstance<nb::str>(format);
  int32_t end = 1;
  for (; name_of(end) != nullptr; ++end) {
    if (is_text && PyUnicode_CompareWithASCIIString(format.ptr(), name_of(end)) == 0) return end;
  }
  std::string known;
  for (int32_t code = 1; code < end; ++code) {
    known += code == 1 ? "'" : (code + 1 < end ? ", '" : " or '");
    known += std::string(name_of(code)) + "'";
  }
  invalid("format is " + shown(format) + "; it must be " + known);
}

}  // namespace rocd::python
