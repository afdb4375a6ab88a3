#include "providers/aotriton/install.hpp"

#include <charconv>

#include "loader/files.hpp"
#include "providers/aotriton/abi.hpp"
#include "providers/vendor_file.hpp"

namespace rocd::impl::aotriton {
namespace {

std::optional<Version> stated_version(const ElfFile& elf) {
  constexpr std::string_view kComment = "AOTriton ";
  for (const std::string& comment : elf.comments()) {
    if (comment.starts_with(kComment)) return Version::parse(comment.substr(kComment.size()));
  }
  return version_after_so(elf.soname());
}

std::optional<std::string> find_kernel(const std::string& root, const std::string& family,
                                       Images form, std::string_view kernel = "attn_fwd") {
  std::string folder = text("{}/{}/flash/{}", root, family, kernel);
  std::string zip = folder + ".zip";
  if (form == Images::kFolder && is_directory(folder)) return folder;
  if (form == Images::kZip && file_status(zip)) return zip;
  return std::nullopt;
}

/// "gfx110x, gfx942", or "none at all".
std::string families_in(const std::string& root, Images form) {
  constexpr std::string_view kVendor = "amd-";
  std::vector<std::string> found;
  for (const std::string& name : list_directory(root)) {
    if (name.starts_with(kVendor) && find_kernel(root, name, form)) {
      found.push_back(printable(name.substr(kVendor.size())));
    }
  }
  return found.empty() ? "none at all" : join(found);
}

}  // namespace

std::optional<std::string> find_namespace(const ElfFile& elf) {
  constexpr std::string_view kNested = "_ZN";
  for (const std::string& symbol : elf.exports_containing("5flash8attn_fwdE")) {
    if (!symbol.starts_with(kNested)) continue;
    std::size_t length = 0;
    const char* end = symbol.data() + symbol.size();
    const char* name = std::from_chars(symbol.data() + kNested.size(), end, length).ptr;
    const std::string_view outermost = std::string_view(name, end).substr(0, length);
    if (outermost.starts_with("aotriton")) return std::string(outermost);
  }
  return std::nullopt;
}

Install inspect(const ElfFile& elf) {
  const std::string reinstall =
      text("Install an unmodified release of AOTriton, {} or later", kOldestAdvised.str());
  const std::optional<std::string> name_space = find_namespace(elf);
  if (!name_space) {
    throw Declined({"missing_symbol", "it exports no aotriton::*::flash::attn_fwd", reinstall});
  }
  const auto exports = [&](std::string_view symbol) {
    return elf.exports(abi::mangled(*name_space, symbol));
  };

  // 0.7 states no version. A 0.8 whose SONAME was rewritten looks the same, and is safe to treat
  // alike, since 0.7 is only given calls on which the two agree.
  const std::optional<Version> stated = stated_version(elf);
  if (!stated && !exports(abi::dense_symbol(ForwardEntry::kV2))) {
    throw Declined({"unknown_version",
                    "neither its .comment section nor its SONAME gives a version, and its "
                    "functions are not those of 0.7",
                    reinstall});
  }
  const Version version = stated.value_or(kOldest);
  if (version < kOldest) {
    throw Declined(
        {"unsupported_version",
         text("it is AOTriton {}; the oldest usable is {}", version.str(), kOldest.str()),
         reinstall});
  }

  const Release& release = release_of(version);
  for (const auto symbol :
       {abi::dense_symbol(release.forward), abi::packed_symbol(release.forward)}) {
    if (exports(symbol)) continue;
    throw Declined({"missing_symbol",
                    text("it says that it is AOTriton {}, but does not export {}", version.str(),
                         printable(abi::mangled(*name_space, symbol))),
                    reinstall});
  }
  return {*name_space, version, &release,
          release.has_backward() && exports(abi::backward_symbol(release.backward, false)) &&
              exports(abi::backward_symbol(release.backward, true))};
}

// AOTriton looks beside the name by which it was loaded, without following links.
std::string images_root(const std::string& library) {
  return parent_of(library) + "/aotriton.images";
}

std::optional<std::string> find_forward_images(const std::string& library, const Install& install,
                                               const std::string& processor) {
  const Images form = install.release->images;
  const std::string root = images_root(library);
  const std::string version = install.version.str();

  if (support_for(processor, install.version) == Support::kNone) {
    const std::optional<Version> first = first_release_for(processor);
    const std::string has =
        form == Images::kEmbedded ? "" : text("; it has {}", families_in(root, form));
    throw Declined(
        {"no_kernels_for_arch",
         text("no kernels for {}, which AOTriton {} does not support{}", processor, version, has),
         first ? text("Install AOTriton {} or later", first->str()) : ""});
  }
  if (form == Images::kEmbedded) return std::nullopt;

  const std::string family = image_family(processor, *install.release);
  std::optional<std::string> images = find_kernel(root, family, form);
  if (!images) {
    throw Declined(
        {"no_kernels_for_arch",
         text("no kernels for {}; {} has {}", processor, root, families_in(root, form)),
         text("Install the {} images of AOTriton {} in {}, or run `rocm-dispatch fetch aotriton`",
              family, version, root)});
  }
  return images;
}

std::optional<std::string> find_backward_images(const std::string& library, const Release& release,
                                                const std::string& processor,
                                                std::string_view kernel) {
  return find_kernel(images_root(library), image_family(processor, release), release.images,
                     kernel);
}

}  // namespace rocd::impl::aotriton
