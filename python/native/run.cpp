// What is done with a call once it is described: it is made, or intercepted and asked about.
#include <cerrno>

#include "call.hpp"
#include "producer.hpp"

namespace rocd::python {
namespace {

nb::handle current_interceptor;  // The `get` of a ContextVar.

nb::bytes take_report(char* json) {
  const std::unique_ptr<char, void (*)(char*)> owner(json, library().string_free);
  return nb::bytes(json);
}

bool wrote_nothing(rocd_status status) {
  return status == ROCD_INVALID_ARGUMENT || status == ROCD_UNSUPPORTED ||
         status == ROCD_NO_DEVICE || status == ROCD_OUT_OF_MEMORY || status == ROCD_NOT_PREPARED;
}

}  // namespace

void Call::run() {
  keywords.refuse_the_rest();
  if (const nb::object interceptor = invoke(current_interceptor); !interceptor.is_none()) {
    invoke(interceptor, nb::cast(this, nb::rv_policy::reference));
  } else {
    launch();
  }
}

void Call::launch() {
  if (first_tensor_->device.type == ROCD_DEVICE_ROCM && options_.workspace == nullptr &&
      !producer_->launch.is_none()) {
    invoke(producer_->launch, nb::cast(this, nb::rv_policy::reference), first_);
  } else {
    launch_as_is();
  }
}

void Call::launch_as_is() {
  const rocd_status status = without_gil(
      [&](const Library& functions) { return function_(functions, context_, args_, stream_); });
  if (!wrote_nothing(status)) note_writes();
  check(status);
}

void Call::note_writes() const {
  for (const Operand& operand : std::span(operands_.data(), operand_count_)) {
    if (operand.is_callers_output && !operand.producer->note_write.is_none()) {
      invoke(operand.producer->note_write, operand.array);
    }
  }
}

nb::tuple Call::prepare() {
  rocd_plan plan{.struct_size = sizeof(rocd_plan)};
  check(without_gil([&](const Library& functions) {
    return functions.prepare(context_, op_, args_, stream_, &plan);
  }));
  return nb::make_tuple(plan.provider, plan.workspace_bytes);
}

nb::bytes Call::explain() {
  char* json = nullptr;
  check(without_gil(
      [&](const Library& functions) { return functions.explain(context_, op_, args_, &json); }));
  return take_report(json);
}

nb::bytes Call::tune(double seconds, bool dry_run) {
  const rocd_tune_options options{.struct_size = sizeof(rocd_tune_options),
                                  .flags = dry_run ? uint32_t{ROCD_TUNE_DRY_RUN} : 0,
                                  .seconds = seconds};
  char* json = nullptr;
  const rocd_status status = without_gil([&](const Library& functions) {
    return functions.tune(context_, op_, args_, stream_, &options, &json);
  });
  // Any other error may follow the first trial.
  if (status != ROCD_INVALID_ARGUMENT && status != ROCD_NOT_PREPARED) note_writes();
  check(status);
  return take_report(json);
}

void Call::save(const nb::bytes& path, nb::handle in_errors) {
  const char* name = path.c_str();
  const rocd_status status = without_gil([&](const Library& functions) {
    return functions.save_case(context_, op_, args_, stream_, name);
  });
  if (status == ROCD_FILE_ERROR) {  // Taking the GIL preserves errno.
    PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, in_errors.ptr());
    nb::raise_python_error();
  }
  check(status);
}

void Call::bind(nb::module_& module) {
  const nb::object variable =
      nb::module_::import_("contextvars")
          .attr("ContextVar")("interceptor", nb::arg("default") = nb::none());
  module.attr("interceptor") = variable;
  current_interceptor = nb::object(variable.attr("get")).release();
  nb::class_<Call>(module, "Call")
      .def_ro("operation", &Call::operation_)
      .def("launch", &Call::launch)
      .def("launch_as_is", &Call::launch_as_is)
      .def("forbid_scratch", [](Call& call) { call.options_.flags |= ROCD_CALL_NO_SCRATCH; })
      .def("use_workspace", &Call::use_workspace)
      .def("prepare", &Call::prepare)
      .def("explain", &Call::explain)
      .def("tune", &Call::tune)
      .def("save", &Call::save);
}

}  // namespace rocd::python
