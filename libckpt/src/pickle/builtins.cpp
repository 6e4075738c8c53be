#include "pickle/builtins.h"

#include "support/strings.h"

namespace ckpt {
namespace {

std::optional<std::string> to_latin1(std::string_view text) {
  std::string bytes;
  bytes.reserve(text.size());
  while (!text.empty()) {
    const auto code_point = take_utf8(text);
    if (!code_point || *code_point > 0xFF) return std::nullopt;
    bytes += static_cast<char>(*code_point);
  }
  return bytes;
}

bool is_builtin(const Value& value, std::string_view name) {
  const Global* global = value.global();
  return global && global->name == name && is_one_of(global->module, {"builtins", "__builtin__"});
}

/// Python 2 passes an OrderedDict its entries as a list of pairs.
std::optional<Value> ordered_dict_from_pairs(const Value& pairs) {
  if (!pairs.sequence()) return std::nullopt;
  Dict dict;
  for (const Value& pair : pairs.sequence()->items) {
    if (!pair.sequence() || pair.sequence()->items.size() != 2) return std::nullopt;
    dict.entries.emplace_back(pair["0"], pair["1"]);
  }
  return make_ordered_dict(std::move(dict));
}

}  // namespace

std::optional<Value> Builtins::bytes_of(const Value& source, String::Kind kind) {
  const String* string = source.string();
  if (!string || string->kind == String::Kind::big_integer) return std::nullopt;
  const std::pair key(source.identity(), kind);
  if (const auto known = converted_.find(key); known != converted_.end()) return known->second.second;
  std::optional<std::string> bytes =
      string->kind == String::Kind::text ? to_latin1(string->data) : string->data;
  if (!bytes) return std::nullopt;
  return converted_.try_emplace(key, source, String{kind, std::move(*bytes)}).first->second.second;
}

std::optional<Value> Builtins::evaluate(const Object& call) {
  const Global* function = call.type.global();
  if (!function || call.construction != Object::Construction::call) return std::nullopt;
  const std::vector<Value>& arguments = call.arguments;
  const bool latin1 =
      arguments.size() == 2 && is_one_of(arguments[1].text().value_or(""), {"latin1", "latin-1"});

  if (function->module == "_codecs" && function->name == "encode" && latin1) {
    return bytes_of(arguments[0], String::Kind::bytes);
  }
  if (is_builtin(call.type, "bytes") && arguments.empty()) return String{String::Kind::bytes, ""};
  if (is_builtin(call.type, "bytearray")) {
    if (arguments.empty()) return String{String::Kind::bytearray, ""};
    if (arguments.size() == 1 || latin1) return bytes_of(arguments[0], String::Kind::bytearray);
  }
  if (arguments.size() == 1 && arguments[0].sequence()) {
    if (is_builtin(call.type, "set")) return Sequence{Sequence::Kind::set, arguments[0].sequence()->items};
    if (is_builtin(call.type, "frozenset"))
      return Sequence{Sequence::Kind::frozenset, arguments[0].sequence()->items};
    if (call.type_name() == "collections.OrderedDict") return ordered_dict_from_pairs(arguments[0]);
  }
  if (is_one_of(function->module, {"copy_reg", "copyreg"}) && !arguments.empty()) {
    constexpr auto allocate = Object::Construction::allocate;
    if (function->name == "__newobj__")
      return Object{allocate, arguments[0], {arguments.begin() + 1, arguments.end()}};
    if (function->name == "_reconstructor" && arguments.size() == 3 && is_builtin(arguments[1], "object")) {
      return Object{allocate, arguments[0]};
    }
  }
  return std::nullopt;
}

}  // namespace ckpt
