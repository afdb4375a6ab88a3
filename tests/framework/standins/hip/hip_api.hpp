// The part of HIP that the stand-in exports. Handles are void*, and enums and errors are int.
#pragma once

#include <cstddef>

namespace standin_hip {

enum Error : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kInvalidConfiguration = 9,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidImage = 200,
  kNoBinaryForGpu = 209,
  kInvalidHandle = 400,
  kIllegalState = 401,
  kNotFound = 500,
  kNotReady = 600,
  kIllegalAddress = 700,
  kLaunchFailure = 719,
  kCaptureUnsupported = 900,
  kCaptureInvalidated = 901,
  kCaptureImplicit = 906,
  kUnknown = 999,
};

enum CopyKind : int { kHostToDevice = 1, kDeviceToHost = 2, kDeviceToDevice = 3, kInferred = 4 };
enum CaptureMode : int { kCaptureGlobal = 0, kCaptureThreadLocal = 1, kCaptureRelaxed = 2 };

}  // namespace standin_hip

#pragma GCC visibility push(default)
extern "C" {

int hipInit(unsigned flags);
int hipRuntimeGetVersion(int* version);
int hipGetDeviceCount(int* count);
int hipGetDevice(int* device);
int hipSetDevice(int device);
int hipDeviceGetAttribute(int* value, int attribute, int device);
int hipDeviceGetPCIBusId(char* address, int size, int device);
int hipGetDeviceProperties(void* properties, int device);
int hipGetDevicePropertiesR0600(void* properties, int device);  // From HIP 6.
int hipDeviceSynchronize();

int hipMalloc(void** pointer, std::size_t size);
int hipFree(void* pointer);
int hipHostMalloc(void** pointer, std::size_t size, unsigned flags);
int hipHostFree(void* pointer);
int hipMemGetInfo(std::size_t* free, std::size_t* total);
int hipMemcpy(void* to, const void* from, std::size_t size, int kind);
int hipMemcpyAsync(void* to, const void* from, std::size_t size, int kind, void* stream);
int hipMemset(void* to, int value, std::size_t size);
int hipMemsetAsync(void* to, int value, std::size_t size, void* stream);
int hipPointerGetAttributes(void* attributes, const void* pointer);

int hipStreamCreateWithFlags(void** stream, unsigned flags);
int hipStreamDestroy(void* stream);
int hipStreamSynchronize(void* stream);
int hipStreamWaitEvent(void* stream, void* event, unsigned flags);
int hipStreamGetDevice(void* stream, int* device);  // From HIP 6.
int hipEventCreateWithFlags(void** event, unsigned flags);
int hipEventRecord(void* event, void* stream);
int hipEventSynchronize(void* event);
int hipEventQuery(void* event);
int hipEventElapsedTime(float* milliseconds, void* start, void* stop);
int hipEventDestroy(void* event);

int hipStreamIsCapturing(void* stream, int* status);
int hipStreamBeginCapture(void* stream, int mode);
int hipStreamEndCapture(void* stream, void** graph);
int hipThreadExchangeStreamCaptureMode(int* mode);
int hipStreamGetCaptureInfo_v2(void* stream, int* status, unsigned long long* id, void** graph,
                               const void** dependencies, std::size_t* count);
int hipUserObjectCreate(void** object, void* data, void (*destroy)(void*), unsigned count,
                        unsigned flags);
int hipGraphRetainUserObject(void* graph, void* object, unsigned count, unsigned flags);
int hipGraphInstantiate(void** executable, void* graph, void** node, char* log, std::size_t size);
int hipGraphLaunch(void* executable, void* stream);
int hipGraphDestroy(void* graph);
int hipGraphExecDestroy(void* executable);

int hipModuleLoadData(void** module, const void* image);
int hipModuleUnload(void* module);
int hipModuleGetFunction(void** function, void* module, const char* name);
int hipModuleLaunchKernel(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned block_x, unsigned block_y, unsigned block_z,
                          unsigned shared_bytes, void* stream, void** arguments, void** extra);

int hipGetLastError();
int hipPeekAtLastError();
const char* hipGetErrorName(int error);
const char* hipGetErrorString(int error);
}
#pragma GCC visibility pop
