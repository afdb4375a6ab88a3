#include "platform/kfd.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "platform/sysfs.hpp"

namespace rocd::impl {
namespace {

/// This APU shares its processor with cards, so only its PCI id tells.
constexpr uint64_t kMi300a = 0x74a0;

constexpr uint64_t kSramEccActive = 1U << 26;
constexpr uint64_t kPublicVram = 1;
constexpr uint64_t kPrivateVram = 2;
constexpr uint64_t kMostComputeUnits = 1U << 16;

/// The subdirectories that are named by a number, in numeric order.
std::vector<std::string> numbered_directories(const std::string& parent) {
  std::map<uint64_t, std::string> ordered;
  for (const std::string& name : directory_entries(parent)) {
    if (const auto number = parse_unsigned(name)) ordered[*number] = text("{}/{}", parent, name);
  }
  std::vector<std::string> paths;
  paths.reserve(ordered.size());
  for (auto& [number, path] : ordered) paths.push_back(std::move(path));
  return paths;
}

std::vector<std::string> node_directories(const std::string& sysroot) {
  auto nodes = numbered_directories(sysroot + "/sys/class/kfd/kfd/topology/nodes");
  if (!nodes.empty()) return nodes;
  return numbered_directories(sysroot + "/sys/devices/virtual/kfd/kfd/topology/nodes");
}

uint64_t video_memory(const std::string& node) {
  uint64_t bytes = 0;
  for (const std::string& directory : numbered_directories(node + "/mem_banks")) {
    const KfdProperties bank(read_small_file(directory + "/properties").content);
    const uint64_t type = bank["heap_type"];
    if (type == kPublicVram || type == kPrivateVram) bytes += bank["size_in_bytes"];
  }
  return bytes;
}

std::string name_of_processor(const std::optional<GfxVersion>& hardware) {
  return hardware ? hardware->processor() : "unknown";
}

std::optional<std::string> amd_gpu_on_pci_bus(const std::string& sysroot) {
  const std::string bus = sysroot + "/sys/bus/pci/devices/";
  for (const std::string& address : directory_entries(bus)) {
    if (read_small_file(bus + address + "/vendor").content != "0x1002") continue;
    const std::string kind = read_small_file(bus + address + "/class").content;
    const bool display_or_accelerator = kind.starts_with("0x03") || kind.starts_with("0x12");
    if (display_or_accelerator) return printable(address);
  }
  return std::nullopt;
}

/// One pass over the nodes, as the runtime makes when it starts.
class Enumeration {
 public:
  Enumeration(const std::string& sysroot, Machine& machine)
      : sysroot_(sysroot), machine_(machine) {}

  std::vector<KfdGpu> run() {
    const std::vector<std::string> nodes = node_directories(sysroot_);
    for (const std::string& node : nodes) visit(node);
    machine_.wsl = listed_.empty() && device_access(sysroot_ + "/dev/dxg") != ENOENT;
    if (machine_.wsl) {
      step("WSL (/dev/dxg): only the HIP runtime can list the GPUs");
      return {};
    }
    if (nodes.empty()) {
      explain_missing_topology();
      return {};
    }
    step(text("sysfs lists: {}", listed_.empty() ? "none" : join(listed_)));
    if (listed_.empty() && !failed_) return {};
    if (!kfd_is_accessible()) return {};
    // A container that was given some of the host's GPUs is working as intended.
    if (gpus_.empty() && !failed_ && !withheld_.empty()) {
      problems_.push_back({"render_node_missing",
                           text("no GPU's render node is available here: {}", join(withheld_)),
                           "docker run --device=/dev/kfd --device=/dev/dri ..."});
    }
    machine_.findings.insert(machine_.findings.end(), problems_.begin(), problems_.end());
    if (failed_) gpus_.clear();
    return std::move(gpus_);
  }

 private:
  void step(std::string line) { machine_.visibility_steps.push_back(std::move(line)); }

  void explain_missing_topology() {
    step("sysfs lists: none (no KFD topology)");
    if (const auto address = amd_gpu_on_pci_bus(sysroot_)) {
      machine_.findings.push_back(
          {"driver_not_loaded",
           text("PCI device {} is an AMD GPU, but the amdgpu driver lists none", *address),
           "sudo modprobe amdgpu"});
    }
  }

  /// Opening it would register this process with the driver until it exits, however soon it were
  /// closed. That passes for a running runtime, to inherited_gpu_runtime as to monitoring tools.
  bool kfd_is_accessible() {
    const int error = device_access(sysroot_ + "/dev/kfd");
    if (error == 0) return true;
    machine_.findings.push_back(
        error == ENOENT ? Reason{"kfd_missing", "sysfs lists a GPU, but /dev/kfd does not exist",
                                 "docker run --device=/dev/kfd --device=/dev/dri ..."}
                        : unopenable("kfd_unopenable", "/dev/kfd", error));
    return false;
  }

  [[nodiscard]] Reason unopenable(const char* code, const std::string& device, int error) const {
    Reason reason{code, text("{} cannot be opened ({}), so the runtime finds no GPU", device,
                             error_text(error))};
    struct stat status = {};
    if (error == EPERM) {
      reason.fix = text("docker run --device={} ...", device);
    } else if (error != EACCES || stat((sysroot_ + device).c_str(), &status) != 0) {
      reason.fix = "sudo dmesg | grep -i -e amdgpu -e kfd";
    } else if (status.st_gid == 0) {
      reason.message += "; it belongs to group 0 (root)";
      reason.fix = text(
          "sudo chgrp render {0} && sudo chmod g+rw {0} && "
          "sudo usermod -aG render \"$USER\"  # then log in again",
          device);
    } else {
      reason.message += text("; it belongs to group {}", status.st_gid);
      reason.fix = text(
          "sudo usermod -aG {0} \"$USER\"  # then log in again; "
          "for a container: docker run --group-add {0}",
          status.st_gid);
    }
    return reason;
  }

  void visit(const std::string& directory) {
    const SmallFile file = read_small_file(directory + "/properties");
    // The kernel answers EPERM for a GPU that the device cgroup withholds.
    if (file.error == EPERM || read_small_file(directory + "/gpu_id").error == EPERM) {
      listed_.emplace_back("a GPU that the cgroup withholds");
      withheld_.push_back(text("{} ({})", directory.substr(sysroot_.size()), error_text(EPERM)));
      return;
    }
    if (file.error != 0) {
      failed_ = true;
      problems_.push_back({"topology_unreadable",
                           text("{}/properties cannot be read ({}), so the runtime finds no GPU",
                                directory.substr(sysroot_.size()), error_text(file.error)),
                           "sudo dmesg | grep -i -e amdgpu -e kfd"});
      return;
    }
    const KfdProperties properties(file.content);
    if (properties["simd_count"] == 0 || visit_gpu(directory, properties)) ++next_node_;
  }

  /// Whether the runtime gives the node a number.
  bool visit_gpu(const std::string& directory, const KfdProperties& properties) {
    const std::string address = pci_address(properties["domain"], properties["location_id"]);
    const auto hardware =
        GfxVersion::of_kfd_node(properties["gfx_target_version"], properties["device_id"]);
    listed_.push_back(text("{} at {}", name_of_processor(hardware), address));
    if (!render_node_opens(properties["drm_render_minor"])) return false;
    gpus_.push_back(describe(directory, properties, hardware));
    if (!hardware) {
      problems_.push_back({"arch_unknown",
                           text("the driver names no processor for the GPU at {} (device {:#x})",
                                address, properties["device_id"]),
                           "update the Linux kernel or the amdgpu driver"});
    }
    return true;
  }

  bool render_node_opens(uint64_t minor) {
    const std::string device = text("/dev/dri/renderD{}", minor);
    const int error = try_opening_device(sysroot_ + device);
    if (error == ENOENT || error == EPERM) {
      withheld_.push_back(text("{} ({})", device, error_text(error)));
    } else if (error != 0 && !std::exchange(failed_, true)) {
      problems_.push_back(unopenable("render_node_unopenable", device, error));
    }
    return error == 0;
  }

  /// The node's own name is a code name, or on recent GPUs "ip discovery".
  [[nodiscard]] std::string name_of(const std::string& directory, uint64_t render_minor,
                                    const std::string& processor) const {
    for (const std::string& path :
         {text("{}/sys/class/drm/renderD{}/device/product_name", sysroot_, render_minor),
          directory + "/name"}) {
      const std::string name = read_small_file(path).content;
      if (!name.empty() && name != "ip discovery") return printable(name);
    }
    return "AMD " + processor;
  }

  [[nodiscard]] KfdGpu describe(const std::string& directory, const KfdProperties& properties,
                                const std::optional<GfxVersion>& hardware) const {
    const std::string processor = name_of_processor(hardware);
    const Arch* arch = find_arch(processor);
    const uint64_t id = properties["unique_id"];
    const uint64_t wave = properties["wave_front_size"];
    const uint64_t units =
        properties["simd_count"] / std::max<uint64_t>(properties["simd_per_cu"], 1);
    return {.gpu = {.physical_arch = processor,
                    .name = name_of(directory, properties["drm_render_minor"], processor),
                    .pci_address = pci_address(properties["domain"], properties["location_id"]),
                    .uuid = id == 0 ? "GPU-XX" : text("GPU-{:016x}", id),
                    .memory_bytes = video_memory(directory),
                    .wave_size =
                        wave == 32 || wave == 64 ? static_cast<int>(wave) : wave_size_of(processor),
                    .compute_units = static_cast<int>(std::min(units, kMostComputeUnits)),
                    .integrated = properties["cpu_cores_count"] > 0 ||
                                  properties["device_id"] == kMi300a ||
                                  (arch != nullptr && arch->integrated)},
            .node = next_node_,
            .hardware = hardware,
            .sramecc = (properties["capability"] & kSramEccActive) != 0};
  }

  const std::string& sysroot_;
  Machine& machine_;
  std::vector<KfdGpu> gpus_;
  std::vector<std::string> listed_;
  std::vector<std::string> withheld_;
  std::vector<Reason> problems_;  ///< Worth telling only if /dev/kfd is accessible.
  int next_node_ = 0;
  bool failed_ = false;  ///< The runtime will give up on every GPU.
};

}  // namespace

KfdProperties::KfdProperties(std::string_view content) {
  for (const std::string& line : split(content, '\n')) {
    const std::size_t space = line.find(' ');
    if (space == std::string::npos) continue;
    const auto value = parse_unsigned(trim(std::string_view(line).substr(space)));
    if (value) values_[line.substr(0, space)] = *value;
  }
}

uint64_t KfdProperties::operator[](const std::string& name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? 0 : found->second;
}

std::vector<KfdGpu> accessible_gpus(const std::string& sysroot, Machine& machine) {
  return Enumeration(sysroot, machine).run();
}

std::string pci_address(uint64_t domain, uint64_t location) {
  return text("{:04x}:{:02x}:{:02x}.{}", domain, location >> 8 & 0xff, location >> 3 & 0x1f,
              location & 7);
}

}  // namespace rocd::impl
