// A stand-in for an old ROCm SMI with two cards, listed in the reverse of their PCI order.
#include <cstdint>
#include <cstdio>

namespace {

constexpr struct {
  uint64_t pci_id;
  const char* name;
} kCards[] = {{0x0400, "0x744c"}, {0x0300, "Stand-in \x1b card"}};

int sessions = 0;

int status() { return sessions > 0 ? 0 : 8; }

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int rsmi_init(uint64_t /*flags*/) {
  ++sessions;
  return 0;
}

int rsmi_shut_down() {
  --sessions;
  return 0;
}

int rsmi_num_monitor_devices(uint32_t* count) {
  *count = 2;
  return status();
}

int rsmi_dev_pci_id_get(uint32_t index, uint64_t* id) {
  *id = kCards[index].pci_id;
  return status();
}

int rsmi_dev_name_get(uint32_t index, char* name, std::size_t size) {
  std::snprintf(name, size, "%s", kCards[index].name);
  return status();
}

int rsmi_dev_memory_total_get(uint32_t index, int type, uint64_t* bytes) {
  *bytes = type == 0 ? 1000 + index : 0;
  return status();
}
}
#pragma GCC visibility pop
