// librocm_dispatch, which is loaded on first use, and its failures as Python's exceptions.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <rocm_dispatch/rocm_dispatch.h>
#include <unistd.h>

#include <string>

// clang-format off
#define ROCD_PYTHON_FUNCTIONS(X)                                                                   \
  X(last_error) X(last_provider) X(context_create) X(set_parallel_for) X(device_count)             \
  X(get_device_info) X(release_scratch) X(imported_size) X(prepare) X(explain) X(tune)             \
  X(save_case) X(string_free) X(attention_forward) X(attention_backward) X(gemm) X(quantize_4bit)  \
  X(dequantize_4bit) X(matmul_4bit) X(import_weights) X(dequantize) X(matmul_quantized) X(quantize)
// clang-format on

namespace rocd::python {

namespace nb = nanobind;

struct Library {
#define ROCD_MEMBER(name) decltype(&rocd_##name) name;  // NOLINT(bugprone-macro-parentheses)
  ROCD_PYTHON_FUNCTIONS(ROCD_MEMBER)
#undef ROCD_MEMBER
  // These are for the project's own programs, and in no installed header.
  rocd_parallel_for_fn openmp_parallel_for;
  const char* (*format_name)(int32_t);
  const char* (*weight_format_name)(int32_t);
};

const Library& library();

// Raises OSError if the file will not do. `accept` is first given its version, and may raise.
void load_library(const nb::bytes& path, nb::handle accept);

// `error` names a class of rocm_dispatch._errors.
[[noreturn]] void fail(const char* error, const std::string& message);
[[noreturn]] inline void invalid(const std::string& message) {
  fail("InvalidArgumentError", message);
}
void check(rocd_status status);

inline std::string shown(nb::handle value) { return nb::repr(value).c_str(); }

// For whatever may wait for the GIL. As Python exits, it ends any daemon thread that does, by an
// unwinding that would abort the process in nanobind. So the thread sleeps, as from Python 3.14.
template <class Action>
auto surviving_exit(const Action& action) {
  try {
    return action();
  } catch (abi::__forced_unwind&) {
    while (true) pause();
  }
}

template <class Action>
rocd_status without_gil(const Action& action) {
  const Library& functions = library();
  PyThreadState* thread = PyEval_SaveThread();
  const rocd_status status = action(functions);
  surviving_exit([&] { PyEval_RestoreThread(thread); });
  return status;
}

template <class... Arguments>
nb::object invoke(nb::handle function, const Arguments&... arguments) {
  PyObject* result = surviving_exit(
      [&] { return PyObject_CallFunctionObjArgs(function.ptr(), arguments.ptr()..., nullptr); });
  if (result == nullptr) nb::raise_python_error();
  return nb::steal(result);
}

}  // namespace rocd::python
