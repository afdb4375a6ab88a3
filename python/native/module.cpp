// rocm_dispatch._native, and its functions that are not operations.
#include <dlfcn.h>

#include "call.hpp"
#include "producer.hpp"

namespace rocd::python {
namespace {

nb::list devices() {
  int32_t count = 0;
  check(without_gil(
      [&](const Library& functions) { return functions.device_count(nullptr, &count); }));
  nb::list all;
  for (int32_t index = 0; index < count; ++index) {
    rocd_device_info info{.struct_size = sizeof(rocd_device_info)};
    check(without_gil([&](const Library& functions) {
      return functions.get_device_info(nullptr, index, &info);
    }));
    const std::string id =
        info.device.type == ROCD_DEVICE_CPU ? "cpu" : "gpu:" + std::to_string(info.device.id);
    all.append(nb::make_tuple(
        id.c_str(), nb::steal(PyUnicode_FromFormat("%s", info.name)), +info.arch,
        +info.physical_arch, info.memory_bytes, info.compute_units, info.wave_size,
        (info.flags & ROCD_DEVICE_INTEGRATED) != 0, (info.flags & ROCD_DEVICE_RECOMMENDED) != 0));
  }
  return all;
}

void release_scratch(nb::handle address) {
  auto* context = static_cast<rocd_context*>(to_address(address));
  check(without_gil([&](const Library& functions) { return functions.release_scratch(context); }));
}

// GNU's, LLVM's and Intel's runtimes all have this entry point. The search is the linker's own.
nb::object openmp_context(const nb::bytes& host, int32_t threads) {
  void* parallel = dlsym(RTLD_DEFAULT, "GOMP_parallel");
  if (void* file = dlopen(host.c_str(), RTLD_LAZY | RTLD_NOLOAD);
      file != nullptr && parallel == nullptr) {
    parallel = dlsym(file, "GOMP_parallel");
  }
  if (parallel == nullptr) return nb::none();
  rocd_context* context = nullptr;
  check(library().context_create(nullptr, &context));
  check(library().set_parallel_for(context, library().openmp_parallel_for, parallel, threads));
  return nb::int_(reinterpret_cast<uintptr_t>(context));
}

// Whether each is None; or is of one of `types`, has strided memory, and has none of the `flaws`.
bool are_plain(const nb::tuple& arrays, const nb::tuple& types, const nb::tuple& flaws) {
  for (const nb::handle array : arrays) {
    if (array.is_none()) continue;
    bool is_listed = false;
    for (const nb::handle type : types) is_listed = is_listed || array.type().is(type);
    if (!is_listed) return false;
    const dlpack::ExchangeApi* api = producer_of("", array).exchange_api;
    rocd_tensor view;
    if (api == nullptr || api->view_tensor == nullptr ||
        api->view_tensor(array.ptr(), &view) != 0) {
      PyErr_Clear();
      return false;
    }
    for (const nb::handle has : flaws) {
      if (is_true(invoke(has, array))) return false;
    }
  }
  return true;
}

}  // namespace
}  // namespace rocd::python

NB_MODULE(_native, module) {
  using namespace rocd::python;
  nb::set_leak_warnings(
      false);  // The producers are kept to the end, and they refer to this module.
  module.def("load_library", load_library);
  module.def("devices", devices);
  module.def("last_provider", [] { return library().last_provider(); });
  define(module, "release_scratch", release_scratch);
  module.def("openmp_context", openmp_context);
  module.def("are_plain", are_plain);
  Call::bind(module);
  bind_attention(module);
  bind_gemm(module);
  bind_four_bit(module);
  bind_weights(module);
}
