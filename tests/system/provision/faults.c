/* Preloaded, it counts the calls that change the disk, and strikes at the one that FAULT_AT
 * numbers. With FAULT=kill the process dies there; otherwise the disk is full for that call.
 * With FAULT=no_space no file can be written and no folder made, but names can change. */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int is_fault(const char* name) {
  const char* fault = getenv("FAULT");
  return fault != NULL && strcmp(fault, name) == 0;
}

static int is_kill(void) { return is_fault("kill"); }

static int strikes(void) {
  static long calls = 0;
  const char* at = getenv("FAULT_AT");
  if (!is_fault("no_space") && (at == NULL || ++calls != strtol(at, NULL, 10))) return 0;
  if (is_kill()) raise(SIGKILL);
  errno = ENOSPC;
  return 1;
}

static int is_file(int descriptor) {
  struct stat status;
  return descriptor > STDERR_FILENO && fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
}

#define FORWARD(counts, name, ...) \
  ((counts) && strikes() ? -1 : ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))(__VA_ARGS__))

ssize_t write(int file, const void* bytes, size_t count) {
  return FORWARD(is_file(file), write, file, bytes, count);
}

int fsync(int file) { return FORWARD(1, fsync, file); }

int mkdir(const char* path, mode_t mode) { return FORWARD(1, mkdir, path, mode); }

int mkdirat(int folder, const char* path, mode_t mode) {
  return FORWARD(1, mkdirat, folder, path, mode);
}

int symlinkat(const char* to, int folder, const char* path) {
  return FORWARD(1, symlinkat, to, folder, path);
}

int rename(const char* from, const char* to) {
  return FORWARD(!is_fault("no_space"), rename, from, to);
}

/* Deleting needs no space. */
int remove(const char* path) { return FORWARD(is_kill(), remove, path); }

int unlinkat(int folder, const char* path, int flags) {
  return FORWARD(is_kill(), unlinkat, folder, path, flags);
}
