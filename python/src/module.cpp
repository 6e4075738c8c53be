// ckpt._core: what `ckpt.load` needs of the toolkit. ckpt/_core.pyi describes it.

#include <fmt/ranges.h>
#include <nanobind/stl/string_view.h>

#include "ckpt/url.h"
#include "ckpt/warning.h"
#include "converters/formats.h"
#include "interruptibly.h"
#include "model/graph.h"
#include "to_python.h"
#include "view.h"

namespace ckpt::python {
namespace {

/// Throws if a folder has only parts, as a pipeline does. If it has them beside its main weights, warns.
void mention_other_weights(Checkpoint& checkpoint) {
  std::vector<std::string> names;
  for (const FolderFile& file : checkpoint.source.folder) {
    if (file.role == FileRole::weights && !file.is_main && file.checkpoint) names.push_back(file.name);
  }
  if (names.empty()) return;
  const std::string advice = fmt::format("load each by its own path: {}", fmt::join(names, ", "));
  if (all_records(checkpoint.root).empty())
    throw Error(checkpoint.source.path, "it has several parts and no main weights", Hint{advice});
  checkpoint.source.warnings.push_back(coded("unread", "the folder has further weights; " + advice));
}

nb::tuple load(const nb::bytes& name, bool is_plain, nb::handle convert) {
  const std::filesystem::path path = concealed(std::string(name.c_str(), name.size()));
  const Checkpoint checkpoint = interruptibly([path, is_plain](Progress&) {
    Checkpoint opened = open_checkpoint(path);
    mention_other_weights(opened);
    if (is_plain) opened.root = blaming(path, [&] { return plain(opened.root); });
    return opened;
  });
  nb::list warnings;
  for (const std::string& warning : checkpoint.source.warnings) warnings.append(to_message(warning));
  return nb::make_tuple(blaming(path, [&] { return to_python(checkpoint.root, convert); }), warnings);
}

View cast_view(const View& view, std::string_view name) {
  const std::optional<DType> dtype = dtype_named(name);
  if (!dtype) throw Error("there is no dtype " + std::string(name), Hint{"give a name such as float32"});
  return View(cast(view.tensor(), *dtype));
}

void raise_as_python(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const auto or_none = [](const std::string& text) -> nb::object {
      if (text.empty()) return nb::none();
      return to_message(text);
    };
    const nb::object type = nb::module_::import_("ckpt._errors").attr("Error");
    PyErr_SetObject(type.ptr(),
                    type(to_message(error.cause()), or_none(error.hint()), or_none(error.file())).ptr());
  }
}

void define_module(nb::module_& module) {
  // A daemon thread or a notebook may well hold tensors until the process ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(raise_as_python);
  module.attr("version") = CKPT_VERSION;
  module.def("load", load, nb::arg("path"), nb::arg("plain"), nb::arg("convert").none());
  nb::class_<View>(module, "View")
      .def_prop_ro("nbytes", [](const View& view) { return view.tensor().byte_count(); })
      .def_prop_ro("dtype", [](const View& view) { return name_of(view.tensor().dtype); })
      .def_prop_ro("shape", [](const View& view) { return to_tuple(view.tensor().shape); })
      .def("array", &View::array)
      .def("bits", &View::bits)
      .def("cast", cast_view)
      .def("copy", &View::copy)
      .def("__deepcopy__", [](const View& view, nb::handle) { return View(view.tensor()); });
}

}  // namespace
}  // namespace ckpt::python

NB_MODULE(_core, module) { ckpt::python::define_module(module); }
