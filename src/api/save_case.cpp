#include <cerrno>

#include "api/boundary.hpp"
#include "cases/case_file.hpp"
#include "support/writing.hpp"

using namespace rocd::impl;

rocd_status rocd_save_case(rocd_context* context, rocd_op op, const void* args, void* stream,
                           const char* path) {
  int error = 0;
  const rocd_status status = guarded(__func__, [&] {
    required(path, "path");
    const Call call(op, args, Purpose::kSave);
    const std::string file = write_case(call, [&](const Operand& operand) {
      std::string bytes(operand.span_bytes, '\0');
      const rocd_status copied = rocd_copy(context, bytes.data(), {ROCD_DEVICE_CPU, 0},
                                           operand.data, call.device, bytes.size(), stream);
      const rocd_status waited = rocd_synchronize(context, call.device, stream);
      if (copied == ROCD_OK && waited == ROCD_OK) return bytes;
      fail(copied != ROCD_OK ? copied : waited, "cannot read {}: {}", operand.name,
           rocd_last_error());
    });
    error = save_file(path, file);
    if (error != 0) fail(ROCD_FILE_ERROR, "cannot write {}: {}", quote(path), error_text(error));
  });
  if (status == ROCD_FILE_ERROR) errno = error;
  return status;
}
