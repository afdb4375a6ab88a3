// GEMM on the CPU through OpenBLAS, MKL or BLIS.
#include <dlfcn.h>

#include <algorithm>
#include <limits>
#include <memory>
#include <string>
#include <thread>

#include "loader/files.hpp"
#include "loader/process.hpp"
#include "providers/blas_common/column_major.hpp"
#include "providers/cblas/fork_gate.hpp"
#include "providers/cblas/mkl_parts.hpp"
#include "providers/provider.hpp"
#include "providers/vendor_file.hpp"
#include "support/uncancellable.hpp"

namespace rocd::impl::cblas {
namespace {

constexpr int kColumnMajor = 102;

/// On x86-64 and AArch64 each integer argument has a register or an 8-byte slot to itself, of which
/// a 32-bit build reads the low half. So sizes below 2^31, passed as 64-bit, reach either kind of
/// build intact, even an MKL whose width the host has changed.
template <class T>
using Gemm = void(int layout, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k, T alpha,
                  const T* a, int64_t lda, const T* b, int64_t ldb, T beta, T* c, int64_t ldc);

struct Naming {
  const char* prefix;
  const char* suffix;  ///< Only 64-bit interfaces have one.

  [[nodiscard]] std::string of(const char* name) const {
    return text("{}{}{}", prefix, name, suffix);
  }
};

constexpr Naming kNamings[] = {
    {"", "64_"}, {"scipy_", "64_"}, {"", "_64"}, {"scipy_", ""}, {"", ""}};

struct Family {
  const char* stem;    ///< Of its file names.
  const char* marker;  ///< An export that only it has.
  /// An export that its CBLAS layer calls, and that a library in the global scope would take over.
  const char* inner_symbol;
  int preference;
  const char* thread_count;  ///< An export that tells how many threads it uses.
  const char* thread_variable;
};

constexpr Family kMkl{"libmkl_rt", "MKL_Get_Version",     nullptr,
                      3,           "MKL_Get_Max_Threads", "MKL_NUM_THREADS"};
constexpr Family kOpenblas{
    "libopenblas",         "openblas_get_config", "sgemm_nn", 2, "openblas_get_num_threads",
    "OPENBLAS_NUM_THREADS"};
constexpr Family kOpenblasInWheels{"libscipy_openblas",    "openblas_get_config",    "sgemm_nn", 2,
                                   kOpenblas.thread_count, kOpenblas.thread_variable};
constexpr Family kBlis{"libblis", "bli_info_get_version_str",   "sgemm_",
                       1,         "bli_thread_get_num_threads", "BLIS_NUM_THREADS"};
constexpr const Family* kFamilies[] = {&kMkl, &kOpenblas, &kOpenblasInWheels, &kBlis};

const Family* family_of(const ElfFile& elf) {
  for (const Family* family : kFamilies) {
    for (const Naming& naming : kNamings) {
      if (elf.exports(naming.of(family->marker))) return family;
    }
  }
  return nullptr;
}

/// So the layout of `c` does not matter.
template <class T>
void copy_c_to_out(const rocd_gemm_problem& p) {
  if (p.beta == 0 || p.c.data == p.out.data) return;
  for (int64_t row = 0; row < p.batch[0] * p.batch[1] * p.m; ++row) {
    const auto start = [&](const rocd_view& view) {
      const int64_t matrix = row / p.m;
      return static_cast<T*>(view.data) + matrix / p.batch[1] * view.stride[0] +
             matrix % p.batch[1] * view.stride[1] + row % p.m * view.stride[2];
    };
    const T* from = start(p.c);
    T* to = start(p.out);
    for (int64_t j = 0; j < p.n; ++j) to[j * p.out.stride[3]] = from[j * p.c.stride[3]];
  }
}

class CblasKernels final : public SelfThreadedKernels {
 public:
  CblasKernels(void* library, const Family& family, const Naming& naming, int64_t limit)
      : family_(family), limit_(limit) {
    bind_symbol(library, naming.of("cblas_sgemm"), sgemm_);
    bind_symbol(library, naming.of("cblas_dgemm"), dgemm_);
    for (const Naming& other : kNamings) {
      if (void* found = dlsym(library, other.of(family.thread_count).c_str())) {
        thread_count_ = reinterpret_cast<int (*)()>(found);
      }
    }
  }

  [[nodiscard]] std::optional<Reason> thread_mismatch(int threads) const override {
    if (thread_count_ == nullptr) {
      return Reason{"tuning_threads", "it does not tell how many threads it uses", {}};
    }
    const int own = std::max(thread_count_(), 1);  // BLIS says -1 until it is given a number.
    if (own == threads) return std::nullopt;
    return Reason{
        "tuning_threads", text("its thread count is {}, and this call's is {}", own, threads),
        text("Set {}={}, for tuning and for the application", family_.thread_variable, threads)};
  }

  void launch(const Problem& problem, const Launch&) override {
    const Uncancellable uncancellable;
    const ForkGate gate;
    if (problem.type == ROCD_TYPE_F64) return multiply<double>(problem, dgemm_);
    multiply<float>(problem, sgemm_);
  }

 private:
  template <class T>
  void multiply(const Problem& problem, Gemm<T>* function) const {
    const blas::Gemm whole = blas::to_column_major_in_place(problem, limit_).value();
    copy_c_to_out<T>(problem.as.gemm);
    for (int64_t index = 0; index < whole.calls * whole.batch; ++index) {
      const blas::Gemm g = whole.call(index / whole.batch).member(index % whole.batch);
      function(kColumnMajor, g.a.transpose, g.b.transpose, g.m, g.n, g.k, static_cast<T>(g.alpha),
               static_cast<const T*>(g.a.data), g.a.ld, static_cast<const T*>(g.b.data), g.b.ld,
               static_cast<T>(g.beta), static_cast<T*>(g.out.data), g.out.ld);
    }
  }

  const Family& family_;
  int64_t limit_;
  int (*thread_count_)() = nullptr;
  Gemm<float>* sgemm_ = nullptr;
  Gemm<double>* dgemm_ = nullptr;
};

/// A fork that waits for the load misses OpenBLAS's fork handler, and its child would wait for
/// threads that it lacks. So they are stopped here, as that handler does. A call restarts them.
void* open_blas(Loader& loader, const FoundFile& file) {
  const LogDelay log_delay;
  const auto loading = lock_loading();
  const auto status = file_status(file.path);
  const bool is_hosts = status && read_process()->loaded_from(status->inode) != nullptr;
  const auto linker = lock_linker();
  void* library = loader.load(file);
  ForkGate::precede_handlers();
  if (void* stop = is_hosts ? nullptr : find_symbol(library, "blas_thread_shutdown_")) {
    // A fork that began just now may be entering that handler ahead of the gate. Nothing tells of
    // it, and if it came second it would stop the threads of our first call.
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    reinterpret_cast<int (*)()>(stop)();
  }
  return library;
}

class CblasCandidate final : public Candidate {
 public:
  [[nodiscard]] bool supports(const Problem& problem, Why why) const override {
    return blas::to_column_major_in_place(problem, limit(), why).has_value();
  }

  [[nodiscard]] std::unique_ptr<Kernels> load(Loader& loader) const override {
    // The host may have loaded more since this was judged.
    if (auto reason = taken_over()) throw Declined(*reason);
    return std::make_unique<CblasKernels>(open_blas(loader, file), *family, naming, limit());
  }

  [[nodiscard]] Rank rank(const Problem&) const override {
    return {ROCD_RANK_BUILTIN - 10, "a CPU BLAS runs on threads of its own, and not on the call's",
            /*is_lowered=*/true};
  }

  /// Snapshots store it, so it keeps its meaning.
  [[nodiscard]] int64_t saved_state() const override { return is_ilp64() ? 1 : 0; }
  void restore(int64_t ilp64) override { naming.suffix = ilp64 != 0 ? "64_" : ""; }

  [[nodiscard]] bool is_ilp64() const { return *naming.suffix != '\0'; }

  /// The other library may have the other integer width, and xerbla then ends the process.
  [[nodiscard]] std::optional<Reason> taken_over() const {
    if (family->inner_symbol == nullptr || !file.elf->exports(family->inner_symbol)) return {};
    Dl_info owner{};
    const void* global = dlsym(RTLD_DEFAULT, family->inner_symbol);
    if (global == nullptr || dladdr(global, &owner) == 0 || same_file(owner.dli_fname, file.path)) {
      return {};
    }
    return Reason{"symbol_clash",
                  text("its calls to {} would go to {}, which the host has loaded",
                       family->inner_symbol, owner.dli_fname),
                  "Use the BLAS that the host links"};
  }

  const Family* family = nullptr;
  Naming naming{"", ""};

 private:
  [[nodiscard]] int64_t limit() const {
    return is_ilp64() ? std::numeric_limits<int64_t>::max() : blas::kInt32Limit;
  }
};

void judge(CblasCandidate& candidate, Loader& loader) {
  const ElfFile& elf = *candidate.file.elf;
  candidate.operations = ROCD_BIT(ROCD_OP_GEMM);
  candidate.types = ROCD_BIT(ROCD_TYPE_F32) | ROCD_BIT(ROCD_TYPE_F64);
  // No features: the order of its sums changes with alignment and with its own thread count.
  for (const Naming& naming : kNamings) {
    candidate.naming = naming;
    if (elf.exports(naming.of("cblas_sgemm"))) break;
  }
  require_exports(candidate,
                  {candidate.naming.of("cblas_sgemm"), candidate.naming.of("cblas_dgemm")});
  if (candidate.rejection) return;
  candidate.family = family_of(elf);
  if (candidate.family == nullptr) {
    candidate.rejection = Reason{"unknown_blas", "it is not OpenBLAS, MKL or BLIS", {}};
    return;
  }
  // `version` stays 0: the versions of different families cannot be compared.
  candidate.preference = candidate.family->preference;
  candidate.notes.push_back(
      {"integer_width",
       text("{} takes {}", candidate.naming.of("cblas_sgemm"),
            candidate.is_ilp64() ? "64-bit sizes"
                                 : "32-bit or 64-bit sizes, so it is given those that suit both"),
       {}});
  candidate.rejection = candidate.taken_over();
  check_loadable(candidate, loader);
  if (candidate.family == &kMkl) check_mkl_parts(candidate);
}

/// Builds add to the stem: libopenblasp-r0.3.21.so, libopenblas64_.so.0, libblis-mt.so.
bool has_blas_name(std::string_view name) {
  return std::ranges::any_of(kFamilies, [&](const Family* family) {
    return name.starts_with(family->stem) && name.find(".so") != std::string_view::npos;
  });
}

Candidates discover(Loader& loader, const Device&) {
  const Wanted wanted{has_blas_name, [](const ElfFile& elf) { return family_of(elf) != nullptr; }};
  return candidates_for<CblasCandidate>(
      loader, "cblas", wanted, [&](CblasCandidate& candidate) { judge(candidate, loader); });
}

}  // namespace

extern const Provider kProvider{"cblas",
                                ROCD_DEVICE_CPU,
                                ROCD_BIT(ROCD_OP_GEMM),
                                "Install OpenBLAS, MKL or BLIS",
                                discover,
                                make_blank<CblasCandidate>,
                                /*variables=*/"BLIS_ MKL_ OPENBLAS_"};

}  // namespace rocd::impl::cblas
