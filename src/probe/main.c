/* rocm-dispatch-probe SECONDS LIBRARY... -- REQUEST...
 *
 * Started by librocm_dispatch, to which it answers on descriptor 3. A worker loads the libraries,
 * the last of which is librocm_dispatch itself, and hands it the request. This process watches the
 * worker and reports how it ended, since a host that ignores SIGCHLD could not find that out.
 *
 * It is plain C so that the worker gets the host's C++ runtime, and not one of its own.
 */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { kReply = 3 };

static int work(char** arguments) {
  void* library = NULL;
  for (; *arguments != NULL && strcmp(*arguments, "--") != 0; ++arguments) {
    library = dlopen(*arguments, RTLD_NOW | RTLD_GLOBAL);
    if (library == NULL) break;
  }
  void (*serve)(char**) = NULL;
  if (library != NULL && *arguments != NULL) *(void**)&serve = dlsym(library, "rocd_serve_probe");
  if (serve == NULL) {
    const char* error = dlerror();
    fprintf(stderr, "%s\n", error != NULL ? error : "no request");
    return 1;
  }
  serve(arguments + 1);
  return 0;
}

/* Or a pipe, socket or lock of the host's would stay open for as long as the test runs. glibc has
 * closefrom only from 2.34. A file with FD_CLOEXEC was opened here, perhaps by a preloaded library.
 */
static void close_inherited_files(void) {
  DIR* files = opendir("/proc/self/fd");
  if (files == NULL) return;
  for (const struct dirent* entry; (entry = readdir(files)) != NULL;) {
    const int descriptor = (int)strtol(entry->d_name, NULL, 10);
    if (descriptor > kReply && fcntl(descriptor, F_GETFD) == 0) close(descriptor);
  }
  closedir(files);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int host_has_gone(void) {
  struct pollfd reply = {.fd = kReply};
  return poll(&reply, 1, 0) > 0;
}

static void supervise(pid_t worker, double seconds, const sigset_t* child_ended) {
  const struct timespec slice = {.tv_nsec = 50000000};
  const double deadline = now() + seconds;
  int status = 0;
  while (waitpid(worker, &status, WNOHANG) != worker) {
    if (now() > deadline || host_has_gone()) {
      /* A process stuck in the driver may never die, so do not wait for it. */
      kill(-worker, SIGKILL);
      dprintf(kReply, "\nend\ttimeout\t0\n");
      return;
    }
    sigtimedwait(child_ended, NULL, &slice);
  }
  if (WIFSIGNALED(status)) {
    dprintf(kReply, "\nend\tsignal\t%d\n", WTERMSIG(status));
  } else {
    dprintf(kReply, "\nend\texit\t%d\n", WEXITSTATUS(status));
  }
}

int main(int argc, char** argv) {
  if (argc < 4 || fcntl(kReply, F_SETFD, FD_CLOEXEC) != 0) {
    fputs("This program is run by librocm_dispatch. Try `rocm-dispatch check`.\n", stderr);
    return 2;
  }
  close_inherited_files();
  const struct rlimit no_core_file = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core_file);

  sigset_t child_ended;
  sigemptyset(&child_ended);
  sigaddset(&child_ended, SIGCHLD);
  sigprocmask(SIG_BLOCK, &child_ended, NULL);

  const pid_t supervisor = getpid();
  const pid_t worker = fork();
  if (worker < 0) return 1;
  if (worker == 0) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_UNBLOCK, &child_ended, NULL);
    /* A library's exit handlers are no part of the test. */
    _exit(getppid() == supervisor ? work(argv + 2) : 1);
  }
  setpgid(worker, worker);
  supervise(worker, strtod(argv[1], NULL), &child_ended);
  _exit(0);
}
