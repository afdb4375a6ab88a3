#include "library.hpp"

#include <dlfcn.h>

#include <optional>

namespace rocd::python {
namespace {

std::optional<Library> loaded;

[[noreturn]] void raise_loader_error() {
  PyErr_Format(PyExc_OSError, "%s", dlerror());
  nb::raise_python_error();
}

template <class Function>
void look_up(void* file, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(file, name));
  if (function == nullptr) raise_loader_error();
}

const char* error_of(rocd_status status) {
  switch (status) {
    case ROCD_INVALID_ARGUMENT:
      return "InvalidArgumentError";
    case ROCD_UNSUPPORTED:
      return "UnsupportedError";
    case ROCD_NO_DEVICE:
      return "NoDeviceError";
    case ROCD_OUT_OF_MEMORY:
      return "OutOfMemoryError";
    case ROCD_NOT_PREPARED:
      return "NotPreparedError";
    default:
      return "LaunchError";  // Also the statuses of later releases.
  }
}

}  // namespace

const Library& library() {
  if (!loaded) invoke(nb::module_::import_("rocm_dispatch._library").attr("load"));
  return loaded.value();
}

void load_library(const nb::bytes& path, nb::handle accept) {
  void* file = dlopen(path.c_str(), RTLD_NOW);
  if (file == nullptr) raise_loader_error();
  decltype(&rocd_version) version = nullptr;
  look_up(file, "rocd_version", version);
  invoke(accept, nb::str(version()));
  Library found{};
#define ROCD_LOOK_UP(name) look_up(file, "rocd_" #name, found.name);
  ROCD_PYTHON_FUNCTIONS(ROCD_LOOK_UP)
  ROCD_LOOK_UP(openmp_parallel_for)
  ROCD_LOOK_UP(format_name)
  ROCD_LOOK_UP(weight_format_name)
#undef ROCD_LOOK_UP
  if (!loaded) loaded = found;  // Another thread may be using it by now.
}

void fail(const char* error, const std::string& message) {
  const nb::object type = nb::module_::import_("rocm_dispatch._errors").attr(error);
  PyErr_Format(type.ptr(), "%s", message.c_str());
  nb::raise_python_error();
}

void check(rocd_status status) {
  if (status != ROCD_OK) fail(error_of(status), library().last_error());
}

}  // namespace rocd::python
