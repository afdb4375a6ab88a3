// How to treat the arrays of one type.
#pragma once

#include <unordered_map>

#include "dlpack.hpp"
#include "library.hpp"

namespace rocd::python {

// The members of a rocm_dispatch._producer.Producer, which documents them.
struct Producer {
  nb::object type, self;
  nb::object begin, join, admit, capsule, copy, types, empty, full, note_write, launch;
  const dlpack::ExchangeApi* exchange_api;
};

inline const dlpack::ExchangeApi* exchange_api_of(nb::handle type) {
  const char* name = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return nullptr;
  const auto* api =
      static_cast<const dlpack::ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), name));
  while (api != nullptr && api->major != dlpack::kMajorVersion) api = api->older;
  return api;
}

inline const Producer& producer_of(const char* name, nb::handle array) {
  // It is never destroyed, since Python would be gone by then.
  static auto& known = *new std::unordered_map<PyObject*, Producer>;
  const nb::handle type = array.type();
  if (const auto found = known.find(type.ptr()); found != known.end()) return found->second;
  const nb::object choose = nb::module_::import_("rocm_dispatch._producers").attr("producer_of");
  const nb::object self = invoke(choose, nb::str(name), array);
  Producer producer{nb::borrow(type),        self,
                    self.attr("begin"),      self.attr("join"),
                    self.attr("admit"),      self.attr("capsule"),
                    self.attr("copy"),       self.attr("namespace"),
                    self.attr("empty"),      self.attr("full"),
                    self.attr("note_write"), self.attr("launch"),
                    exchange_api_of(type)};
  return known.try_emplace(type.ptr(), std::move(producer)).first->second;
}

}  // namespace rocd::python
