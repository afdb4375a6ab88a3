/* A tiny shared object, built many times with different options. */
#define EXPORT __attribute__((visibility("default")))

#ifdef CALLS
int CALLS(void);
#else
#define CALLS() 0
#endif

EXPORT int DEFINES(void) { return VALUE + CALLS(); }

#ifdef WITH_CONTENTS
EXPORT const char release[] = "1.2.3";
EXPORT char zero_filled[16];
int optional_hook(void) __attribute__((weak));
EXPORT int has_hook(void) { return optional_hook != 0; }
__asm__(".ident \"Example 4.5.6\"");
/* Tests write their bundles over the marker. */
__attribute__((used, section(".hip_fatbin"))) static const char bundles[4096] = "BUNDLES GO HERE";
__attribute__((used, section(".rocm_kpack_off"))) static const char kpack[] = "renamed by tests";
#endif

#ifdef UNIQUE
#define STRING(name) #name
#define DEFINE_UNIQUE(name)                                                          \
  __asm__(".pushsection .data\n.type " STRING(name) ", %gnu_unique_object\n" STRING( \
      name) ":\n.long 0\n.popsection")
DEFINE_UNIQUE(UNIQUE);
#endif

#ifdef TOO_MUCH_TLS
/* Passes inspection, but dlopen has no room for it. */
static __thread char storage[1 << 20] __attribute__((tls_model("initial-exec")));
EXPORT char* thread_storage(void) { return storage; }
#endif

#ifdef BLOCKING_SOCKET
#include <unistd.h>
/* Says that it has started, and waits to be told to finish. */
__attribute__((constructor)) static void block(void) {
  char byte = 0;
  if (write(BLOCKING_SOCKET, &byte, 1) != 1 || read(BLOCKING_SOCKET, &byte, 1) != 1) _exit(1);
}
#endif
