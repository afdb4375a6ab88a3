/* The headers are strict C99, and a DLTensor is a rocd_tensor. */
#include <rocm_dispatch/provider.h>

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#define SAME_PLACE(field) (offsetof(DLTensor, field) == offsetof(rocd_tensor, field))

static int failures = 0;

static void expect(int holds, const char* what) {
  if (!holds) failures += printf("not so: %s (%s)\n", what, rocd_last_error()) > 0;
}

#define EXPECT(condition) expect(condition, #condition)

int main(void) {
  float a[] = {1, 2, 3, 4};
  float out[4] = {0};
  int64_t shape[] = {2, 2};
  DLTensor tensor = {.device = {kDLCPU, 0}, .ndim = 2, .dtype = {kDLFloat, 32, 1}};
  rocd_tensor input;
  rocd_tensor output;
  const rocd_gemm_args args = {
      .struct_size = sizeof(args), .a = &input, .b = &input, .out = &output};

  EXPECT(sizeof(DLTensor) == sizeof(rocd_tensor));
  EXPECT(SAME_PLACE(data) && SAME_PLACE(device) && SAME_PLACE(ndim) && SAME_PLACE(dtype) &&
         SAME_PLACE(shape) && SAME_PLACE(strides) && SAME_PLACE(byte_offset));
  EXPECT((int)kDLROCM == ROCD_DEVICE_ROCM && (int)kDLBfloat == ROCD_CODE_BFLOAT);

  tensor.shape = shape;
  tensor.data = a;
  memcpy(&input, &tensor, sizeof(input));
  tensor.data = out;
  memcpy(&output, &tensor, sizeof(output));
  EXPECT(rocd_gemm(NULL, &args, NULL) == ROCD_OK);
  EXPECT(out[0] == 7 && out[1] == 10 && out[2] == 15 && out[3] == 22);
  EXPECT(strcmp(rocd_last_provider(), "builtin-cpu") == 0);
  return failures;
}
