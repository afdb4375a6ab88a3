// The parts of DLPack 1.3 that a consumer reads. Distributions ship older headers.
#pragma once

#include <rocm_dispatch/rocm_dispatch.h>

namespace rocd::python::dlpack {

constexpr uint32_t kMajorVersion = 1;
constexpr uint64_t kReadOnly = 1;
constexpr uint64_t kIsCopy = 2;

struct VersionedTensor {
  uint32_t major, minor;
  void* manager;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
  rocd_tensor tensor;
};

// What a type's __dlpack_c_exchange_api__ points to. Its functions order no streams.
struct ExchangeApi {
  uint32_t major, minor;
  const ExchangeApi* older;
  void* allocate;
  int (*export_tensor)(void* array, VersionedTensor** out);
  void* import_tensor;
  int (*view_tensor)(void* array, rocd_tensor* out);  // It may be null.
  int (*current_stream)(int32_t device_type, int32_t device_id, void** out);
};

}  // namespace rocd::python::dlpack
