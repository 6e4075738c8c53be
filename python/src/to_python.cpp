#include "to_python.h"

#include <algorithm>
#include <deque>
#include <unordered_map>

#include "ckpt/text.h"
#include "interruptibly.h"
#include "model/numpy.h"
#include "support/limits.h"
#include "support/strings.h"
#include "view.h"

namespace ckpt::python {
namespace {

nb::object checked(PyObject* result) {
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

/// Null if it is not UTF-8.
nb::object decoded(const std::string& text, const char* errors) {
  PyObject* result = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), errors);
  if (!result && PyErr_ExceptionMatches(PyExc_UnicodeDecodeError) == 0) throw nb::python_error();
  PyErr_Clear();
  return nb::steal(result);
}

nb::object from_string(const String& string) {
  const std::string& data = string.data;
  const auto bytes = [&] { return nb::bytes(data.data(), data.size()); };
  switch (string.kind) {
    case String::Kind::text:
      // pickle writes lone surrogates as they are.
      if (nb::object text = decoded(data, "surrogatepass")) return text;
      return decoded(data, "surrogateescape");
    case String::Kind::python2:
      if (nb::object text = decoded(data, "strict")) return text;
      break;
    case String::Kind::bytearray: return nb::bytearray(data.data(), data.size());
    case String::Kind::big_integer:
      return nb::int_(0).attr("from_bytes")(bytes(), "little", nb::arg("signed") = true);
    case String::Kind::bytes: break;
  }
  return bytes();
}

/// Python hashes a tuple anew along every path to it, so a few that share their items would take for ever.
void check_key(const Value& key, std::size_t& values) {
  if (++values > 1'000) throw Error("a key has more values than the limit of 1,000");
  const Sequence* parts = key.sequence();
  if (!parts) return;
  for (const Value& part : parts->items) check_key(part, values);
}

/// True if Python's own class holds all of it. `_metadata` is what `load_state_dict` reads.
bool is_ordered_dict(const Object& object) {
  const Dict* state = object.state.dict();
  const auto is_metadata = [](const Dict::Entry& entry) { return entry.first.text() == "_metadata"; };
  return object.type_name() == "collections.OrderedDict" && object.arguments.empty() &&
         object.items.empty() &&
         (state ? std::ranges::all_of(state->entries, is_metadata) : object.state.is_none());
}

/// `int` for builtins.int, under Python 2's names too. Empty for any other module's.
std::string_view builtin_named(const Value& value) {
  const Global* global = value.global();
  if (!global || !is_one_of(global->module, {"builtins", "__builtin__"})) return {};
  if (global->name == "long") return "int";
  if (global->name == "unicode") return "str";
  return global->name == "xrange" ? "range" : std::string_view(global->name);
}

nb::object builtin(std::string_view name) {
  return nb::module_::import_("builtins").attr(std::string(name).c_str());
}

/// The complex number or range that it stands for. Null for any other object.
nb::object builtin_value(const Object& object) {
  const std::string_view type = builtin_named(object.type);
  const std::vector<Value>& given = object.arguments;
  if (type == "complex" && given.size() == 2 && given[0].number() && given[1].number())
    return builtin(type)(*given[0].number(), *given[1].number());
  if (type == "range" && given.size() == 3 && given[0].integer() && given[1].integer() &&
      given[2].integer().value_or(0) != 0)
    return builtin(type)(*given[0].integer(), *given[1].integer(), *given[2].integer());
  return {};
}

/// An empty container of the module `collections`, if one can hold all of the object. Otherwise null.
nb::object empty_collection(const Object& object) {
  const Global* type = object.type.global();
  if (!type || type->module != "collections") return {};
  const auto make = [&](auto... arguments) {
    return nb::module_::import_("collections").attr(type->name.c_str())(arguments...);
  };
  const std::vector<Value>& given = object.arguments;
  if (is_ordered_dict(object)) return make();
  if (!object.state.is_none()) return {};
  if (type->name == "deque" && object.entries.entries.empty()) {
    if (given.empty()) return make();
    const bool is_bounded = given.size() == 2 && given[0].sequence() && given[0].sequence()->items.empty() &&
                            given[1].integer() >= 0;
    return is_bounded ? make(nb::tuple(), *given[1].integer()) : nb::object();
  }
  if (!object.items.empty() || given.size() > 1) return {};
  if (type->name == "Counter" && (given.empty() || given[0].dict())) return make();
  if (type->name != "defaultdict") return {};
  if (given.empty()) return make();
  const std::string_view factory = builtin_named(given[0]);
  const bool is_inert = is_one_of(factory, {"bool", "dict", "float", "int", "list", "set", "str", "tuple"});
  return is_inert ? make(builtin(factory)) : nb::object();
}

/// What can change is made empty and filled later, so a cycle always finds its start made.
class Converter {
 public:
  explicit Converter(nb::handle convert) : convert_(convert) {}

  nb::object run(const Value& root) {
    nb::object result = get(root);
    for (; !unfilled_.empty(); unfilled_.pop_front()) fill(unfilled_.front().first, unfilled_.front().second);
    return result;
  }

 private:
  nb::object get(const Value& value) {
    if (value.is_none()) return nb::none();
    if (value.boolean()) return nb::bool_(*value.boolean());
    if (value.integer()) return nb::int_(*value.integer());
    if (value.number()) return nb::float_(*value.number());
    if (const auto found = made_.find(value.identity()); found != made_.end()) return found->second;
    answer_signals();
    check_nesting(depth_++);
    nb::object result = make(value);
    --depth_;
    return made_[value.identity()] = result;
  }

  nb::object get_key(const Value& key) {
    std::size_t values = 0;
    check_key(key, values);
    nb::object result = get(key);
    if (PyObject_Hash(result.ptr()) != -1) return result;
    PyErr_Clear();
    throw Error("the key " + repr(key, 60) + " is of a type that Python cannot hash");
  }

  nb::object make(const Value& value) {
    if (value.string()) return from_string(*value.string());
    if (const Global* global = value.global())
      return global_(to_message(global->module), to_message(global->name));
    if (value.record()) return make_tensor(*value.record());
    if (value.dict()) return to_fill(value, nb::dict());
    if (value.object()) return make_object(value);
    const auto& [kind, items] = *value.sequence();
    if (kind == Sequence::Kind::list) return to_fill(value, nb::list());
    if (kind == Sequence::Kind::tuple) return nb::tuple(list_of(items));
    nb::list keys;
    for (const Value& item : items) keys.append(get_key(item));
    return checked(kind == Sequence::Kind::set ? PySet_New(keys.ptr()) : PyFrozenSet_New(keys.ptr()));
  }

  nb::object make_object(const Value& value) {
    const Object& object = *value.object();
    if (const std::optional<Value> number = numpy_scalar(object))
      return number->string() ? from_string(*number->string()) : get(*number);
    if (object.type_name() == "torch.Size" && object.arguments.size() == 1) return get(object.arguments[0]);
    if (nb::object known = builtin_value(object)) return known;
    const nb::object collection = empty_collection(object);
    return to_fill(value, collection ? collection : object_());
  }

  nb::object make_tensor(const TensorRecord& record) {
    View::SharedImage& image = images_[record.tensor.storage.get()];
    if (!image) image = View::no_image();
    const bool is_encoded = !record.encoding.empty();
    nb::object tensor = tensor_(
        View(record.tensor, image), to_message(is_encoded ? record.encoding : name_of(record.tensor.dtype)),
        to_tuple(is_encoded ? record.encoded_shape : record.tensor.shape), to_message(record.device),
        record.requires_grad, get(record.quantizer), get(record.subclass), get(record.attributes));
    return convert_.is_none() ? tensor : convert_(tensor);
  }

  nb::object to_fill(const Value& value, nb::object empty) {
    unfilled_.emplace_back(value, empty);
    return empty;
  }

  void fill(const Value& value, nb::handle target) {
    if (value.dict()) return fill_dict(*value.dict(), target);
    if (value.sequence()) return fill_list(value.sequence()->items, target);
    const Object& object = *value.object();
    if (!target.type().is(object_)) return fill_collection(object, target);
    target.attr("_type") = get(object.type);
    target.attr("_args") = nb::tuple(list_of(object.arguments));
    target.attr("_kwargs") = get(object.keywords);
    target.attr("_state") = get(object.state);
    fill_list(object.items, nb::getattr(target, "_items"));
    fill_dict(object.entries, nb::getattr(target, "_entries"));
  }

  void fill_collection(const Object& object, nb::handle target) {
    if (const Value metadata = object.state["_metadata"]; !metadata.is_none())
      target.attr("_metadata") = get(metadata);
    if (!object.arguments.empty() && object.arguments[0].dict())
      fill_dict(*object.arguments[0].dict(), target);
    fill_dict(object.entries, target);
    for (const Value& item : object.items) target.attr("append")(get(item));
  }

  void fill_dict(const Dict& dict, nb::handle target) {
    for (const auto& [key, value] : dict.entries) target[get_key(key)] = get(value);
  }

  void fill_list(const std::vector<Value>& items, nb::handle target) {
    auto list = nb::borrow<nb::list>(target);
    for (const Value& item : items) list.append(get(item));
  }

  nb::list list_of(const std::vector<Value>& items) {
    nb::list list;
    fill_list(items, list);
    return list;
  }

  nb::handle convert_;
  nb::object global_ = nb::module_::import_("ckpt._values").attr("Global");
  nb::object object_ = nb::module_::import_("ckpt._values").attr("Object");
  nb::object tensor_ = nb::module_::import_("ckpt._tensor").attr("Tensor");
  std::unordered_map<const void*, nb::object> made_;
  std::unordered_map<const Storage*, View::SharedImage> images_;
  std::deque<std::pair<Value, nb::object>> unfilled_;
  std::size_t depth_ = 0;
};

}  // namespace

nb::object to_python(const Value& root, nb::handle convert) { return Converter(convert).run(root); }

nb::tuple to_tuple(const Shape& shape) {
  nb::list lengths;
  for (const std::int64_t length : shape) lengths.append(length);
  return nb::tuple(lengths);
}

nb::str to_message(std::string_view text) {
  const std::string valid = valid_utf8(text);
  return nb::str(valid.data(), valid.size());
}

}  // namespace ckpt::python
