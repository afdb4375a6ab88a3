// A host application that does what its arguments say, and prints a line of JSON for each step:
//   gemm@DEVICE, attention@DEVICE, dequantize@DEVICE   run and check a call; DEVICE is cpu or gpu:N
//   explain@DEVICE    explain the GEMM
//   tune@DEVICE       tune it
//   deterministic@DEVICE, thrice@DEVICE, false-stream@DEVICE, unknown-memory@DEVICE
//                        run it in that way
//   devices           list the devices
//   describe          describe the machine, over several lines
//   loaded            list the libraries in the process
//   children          report whether any child, or zombie, is left
//   free-memory@SONAME   what that HIP runtime has free on the current GPU
// These print nothing:
//   dlopen@PATH, start-hip@PATH (as the host's own doing), fork (the child takes the remaining
//   steps), own-context, drop-context, release-scratch, ignore-sigchld, close-stdin, break-stderr
#include <dlfcn.h>
#include <link.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "system/scenarios/workload.hpp"

namespace {

std::string quoted(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    char escape[8];
    std::snprintf(escape, sizeof(escape), "\\u%04x", static_cast<unsigned char>(c));
    result += c < ' ' || c == '"' || c == '\\' ? std::string(escape) : std::string(1, c);
  }
  return result + "\"";
}

std::string list(const std::vector<std::string>& items) {
  std::string result;
  for (const std::string& item : items) result += (result.empty() ? "" : ", ") + quoted(item);
  return "[" + result + "]";
}

std::string loaded_libraries() {
  std::vector<std::string> paths;
  const auto add = [](dl_phdr_info* info, std::size_t, void* to) {
    static_cast<std::vector<std::string>*>(to)->emplace_back(info->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(add, &paths);
  return list(paths);
}

std::size_t free_gpu_memory(const std::string& soname) {
  void* hip = dlopen(soname.c_str(), RTLD_NOW | RTLD_NOLOAD);
  if (hip == nullptr) throw std::runtime_error(soname + " is not loaded");
  std::size_t free = 0;
  std::size_t total = 0;
  reinterpret_cast<int (*)(std::size_t*, std::size_t*)>(dlsym(hip, "hipMemGetInfo"))(&free, &total);
  return free;
}

void continue_in_child() {
  const pid_t child = fork();
  if (child == 0) return;
  int status = 0;
  waitpid(child, &status, 0);
  _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
}

void break_stderr() {
  int ends[2];
  if (pipe(ends) != 0) throw std::runtime_error("no pipe");
  dup2(ends[1], STDERR_FILENO);
  close(ends[0]);
}

std::string step(const std::string& name, const std::string& argument) {
  static rocd::Context context;
  if (name == "dlopen" || name == "start-hip") {
    void* library = dlopen(argument.c_str(), RTLD_NOW);
    if (library == nullptr) throw std::runtime_error(dlerror());
    if (name == "start-hip") reinterpret_cast<int (*)(unsigned)>(dlsym(library, "hipInit"))(0);
    return "";
  }
  if (name == "own-context") return context = rocd::Context(rocd_context_options{}), "";
  if (name == "drop-context") return context = rocd::Context(), "";
  if (name == "release-scratch") return context.release_scratch(), "";
  if (name == "break-stderr") return break_stderr(), "";
  if (name == "fork") return continue_in_child(), "";
  if (name == "ignore-sigchld") return std::signal(SIGCHLD, SIG_IGN), "";
  if (name == "close-stdin") return close(STDIN_FILENO), "";
  if (name == "describe") return context.describe();
  if (name == "free-memory") return std::to_string(free_gpu_memory(argument));
  if (name == "loaded") return loaded_libraries();
  if (name == "children") return waitpid(-1, nullptr, WNOHANG) < 0 ? "false" : "true";
  if (name == "devices") {
    std::vector<std::string> archs;
    for (const rocd_device_info& info : context.devices()) archs.emplace_back(info.arch);
    return list(archs);
  }

  const rocd_device device =
      argument == "cpu" ? rocd::cpu : rocd::gpu(std::stoi(argument.substr(4)));
  const bool is_gemm = name != "attention" && name != "dequantize";
  const rocd::test::Workload workload(context, is_gemm ? "gemm" : name, device);
  if (name == "explain" || name == "tune") {
    std::string json = name == "tune" ? workload.tune() : workload.explain();
    std::erase(json, '\n');
    return json;
  }
  if (name == "unknown-memory") {
    float values[2] = {};
    const rocd::Tensor in(values, rocd::f32, {1, 1}, device),
        out(values + 1, rocd::f32, {1, 1}, device);
    context.run(rocd::Gemm{.a = in, .b = in, .out = out});
  }
  if (name == "false-stream") workload.launch({.stream = &context});
  for (int i = 0; name == "thrice" && i < 2; ++i) workload.launch();
  const char* provider = workload.launch({.deterministic = name == "deterministic"});
  const char* status = workload.is_right() ? "ROCD_OK" : "wrong";
  return R"({"status": )" + quoted(status) + R"(, "provider": )" + quoted(provider) + "}";
}

std::string step_or_error(const std::string& word) {
  const std::size_t at = std::min(word.find('@'), word.size());
  try {
    return step(word.substr(0, at), word.substr(std::min(at + 1, word.size())));
  } catch (const rocd::Error& error) {
    return R"({"status": )" + quoted(rocd_status_name(error.status())) + R"(, "message": )" +
           quoted(error.what()) + "}";
  }
}

}  // namespace

int main(int argc, char** argv) try {
  for (int i = 1; i < argc; ++i) {
    const std::string line = step_or_error(argv[i]);
    if (!line.empty()) std::puts(line.c_str());
    std::fflush(stdout);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
