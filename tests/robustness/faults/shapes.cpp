// shapes CALLS PROVIDER [prepare]: makes that many GEMM calls, no two alike, and prints the bytes
// of heap in use after each tenth of them. The stand-in HIP's device memory counts too.
#include <dlfcn.h>
#include <malloc.h>

#include <cstdio>

#include "sample.hpp"
#include "standin_hip.hpp"

// NOLINTNEXTLINE(bugprone-reserved-identifier): null unless a sanitizer has replaced malloc.
extern "C" [[gnu::weak]] std::size_t __sanitizer_get_current_allocated_bytes();

namespace rocd::test {
namespace {

constexpr int64_t kElements = 1 << 16;

std::size_t heap_bytes() {
  if (__sanitizer_get_current_allocated_bytes) return __sanitizer_get_current_allocated_bytes();
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

std::size_t device_bytes() {
  void* hip = dlopen("libamdhip64.so.6", RTLD_LAZY | RTLD_NOLOAD);
  if (hip == nullptr) return 0;
  return reinterpret_cast<decltype(&standin_hip_live)>(dlsym(hip, "standin_hip_live"))("bytes");
}

/// The inputs are all ones, so each result is K.
class Products {
 public:
  explicit Products(const char* provider)
      : provider_(provider),
        device_(std::string_view(provider) == "builtin-cpu" ? cpu : gpu(0)),
        ones_(context_, device_, kElements * sizeof(float)),
        out_(context_, device_, ones_.bytes()) {
    ones_.upload(std::vector<float>(kElements, 1).data());
  }

  /// Stand-ins compute slowly, so on a GPU the sizes stay small and the strides make the rest of
  /// the difference.
  void multiply(int64_t index, bool prepares) const {
    const auto digit = [&](int64_t base) { return std::exchange(index, index / base) % base; };
    const int64_t largest = device_.type == ROCD_DEVICE_CPU ? 100 : 3;
    const int64_t m = 2 + digit(largest), n = 2 + digit(largest), k = 2 + digit(largest);
    const int64_t lda = k + digit(1000), ldb = n + digit(500);
    require(index == 0, "there are not so many shapes");
    const Gemm gemm{.a = ones_.view(f32, {m, k}).with_strides({lda, 1}),
                    .b = ones_.view(f32, {k, n}).with_strides({ldb, 1}),
                    .out = out_.view(f32, {m, n})};
    if (prepares) context_.prepare(gemm, {.provider = provider_});
    context_.run(gemm, {.provider = provider_});

    const float* corner = static_cast<float*>(out_.data()) + m * n - 1;
    float last = 0;
    check(rocd_copy(context_.get(), &last, cpu, corner, device_, sizeof last, nullptr));
    context_.synchronize(device_);
    require(last == static_cast<float>(k), "a result is wrong");
  }

 private:
  Context context_;
  const char* provider_;
  rocd_device device_;
  Buffer ones_, out_;
};

}  // namespace
}  // namespace rocd::test

int main(int argc, char** argv) try {
  rocd::test::require(argc == 3 || argc == 4, "Usage: shapes CALLS PROVIDER [prepare]");
  const int64_t tenth = std::stoll(argv[1]) / 10;
  const rocd::test::Products products(argv[2]);
  for (int64_t done = 0; done < 10 * tenth;) {
    products.multiply(done, argc == 4);
    if (++done % tenth == 0)
      std::printf("%zu\n", rocd::test::heap_bytes() + rocd::test::device_bytes());
  }
} catch (const std::exception& error) {
  rocd::test::require(false, error.what());
}
