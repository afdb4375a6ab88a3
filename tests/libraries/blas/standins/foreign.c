/* The telling exports of builds for other hardware, none of which may ever be loaded. */
#include <stdlib.h>

#define EXPORT(name) \
  __attribute__((visibility("default"))) void name(void) { abort(); }

__attribute__((constructor)) static void loaded(void) { abort(); }

EXPORT(STANDIN_EXPORT_1)
EXPORT(STANDIN_EXPORT_2)
