#include "platform/smi.hpp"

#include <dlfcn.h>

#include "platform/kfd.hpp"
#include "platform/machine.hpp"

namespace rocd::impl {
namespace {

/// ROCm SMI between rsmi_init and rsmi_shut_down, which it counts, so a host's own use is safe.
class Smi {
 public:
  explicit Smi(void* library) {
    bool complete = true;
#define ROCD_RESOLVE(required, name, parameters)                    \
  (name) = reinterpret_cast<decltype(name)>(dlsym(library, #name)); \
  complete = complete && (!(required) || (name) != nullptr);
    ROCD_SMI_FUNCTIONS(ROCD_RESOLVE)
#undef ROCD_RESOLVE
    started_ = complete && rsmi_init(0) == smi::kSuccess;
  }
  ~Smi() {
    if (started_) rsmi_shut_down();
  }
  Smi(const Smi&) = delete;
  Smi& operator=(const Smi&) = delete;

  void improve(std::vector<Gpu>& gpus) const {
    uint32_t count = 0;
    if (!started_ || rsmi_num_monitor_devices(&count) != smi::kSuccess) return;
    for (uint32_t index = 0; index < count; ++index) {
      uint64_t id = 0;
      if (rsmi_dev_pci_id_get(index, &id) != smi::kSuccess) continue;
      const std::string address = pci_address(id >> 32, id);
      for (Gpu& gpu : gpus) {
        if (gpu.pci_address == address) improve(gpu, index);
      }
    }
  }

 private:
  void improve(Gpu& gpu, uint32_t index) const {
    char name[256] = {};
    const bool named = (rsmi_dev_market_name_get != nullptr &&
                        rsmi_dev_market_name_get(index, name, sizeof name) == smi::kSuccess) ||
                       rsmi_dev_name_get(index, name, sizeof name) == smi::kSuccess;
    // Without a PCI id database, SMI gives the device id in hex.
    const std::string product = printable(trim(field_text(name)));
    if (named && !product.empty() && !product.starts_with("0x")) gpu.name = product;

    // SMI sees the whole card or an APU's carve-out; the driver's figure is what a process gets.
    uint64_t bytes = 0;
    if (gpu.memory_bytes == 0 &&
        rsmi_dev_memory_total_get(index, smi::kVram, &bytes) == smi::kSuccess) {
      gpu.memory_bytes = bytes;
    }
  }

  // NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments form a declaration.
#define ROCD_DECLARE(required, name, parameters) int(*name) parameters = nullptr;
  ROCD_SMI_FUNCTIONS(ROCD_DECLARE)
#undef ROCD_DECLARE

  bool started_ = false;
};

}  // namespace

void add_smi_details(void* smi_library, std::vector<Gpu>& gpus) {
  // With no GPU, rsmi_init writes to standard error.
  if (smi_library != nullptr && !gpus.empty()) Smi(smi_library).improve(gpus);
}

}  // namespace rocd::impl
