/* Multiplies on the first GPU, and prints the product, its provider and the process's mappings. */
#include <rocm_dispatch/rocm_dispatch.h>
#include <stdio.h>
#include <stdlib.h>

static void check(rocd_status status) {
  if (status == ROCD_OK) return;
  fprintf(stderr, "%s\n", rocd_last_error());
  exit(1);
}

int main(void) {
  const rocd_device cpu = {ROCD_DEVICE_CPU, 0};
  const rocd_device gpu = {ROCD_DEVICE_ROCM, 0};
  const int64_t shape[] = {2, 2};
  float values[] = {1, 2, 3, 4};
  rocd_tensor a = {.device = gpu, .ndim = 2, .dtype = ROCD_DTYPE_F32, .shape = shape};
  rocd_tensor out = a;
  const rocd_gemm_args square = {.struct_size = sizeof(square), .a = &a, .b = &a, .out = &out};

  check(rocd_malloc(NULL, gpu, sizeof(values), &a.data));
  check(rocd_malloc(NULL, gpu, sizeof(values), &out.data));
  check(rocd_copy(NULL, a.data, gpu, values, cpu, sizeof(values), NULL));
  check(rocd_gemm(NULL, &square, NULL));
  const char* provider = rocd_last_provider();
  check(rocd_copy(NULL, values, cpu, out.data, gpu, sizeof(values), NULL));
  check(rocd_synchronize(NULL, gpu, NULL));
  printf("%g %g %g %g by %s\n", values[0], values[1], values[2], values[3], provider);

  FILE* maps = fopen("/proc/self/maps", "r");
  if (maps == NULL) return 1;
  for (char line[4096]; fgets(line, sizeof(line), maps) != NULL;) fputs(line, stdout);
  return fclose(maps);
}
