#include "pickle/builtins.h"

#include "pickle/latin1.h"
#include "support/strings.h"

namespace ckpt {
namespace {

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

std::optional<Value> Builtins::convert(const Value& source, String::Kind kind) {
  using enum String::Kind;
  const LongStrings::Entry* in_file = long_strings_.find(source);
  if (!in_file && !source.string()) return std::nullopt;
  const String::Kind from = in_file ? in_file->kind : source.string()->kind;
  // No writer converts a result again, and a chain of such calls would copy one string without end.
  if (from == kind || from == bytearray || from == big_integer) return std::nullopt;
  if (in_file)
    return long_strings_.add(kind, from == text ? bytes_from_text(in_file->bytes) : in_file->bytes);
  std::optional<std::string> data =
      from == text ? bytes_from_text(source.string()->data) : source.string()->data;
  return data ? std::optional<Value>(String{kind, std::move(*data)}) : std::nullopt;
}

std::optional<Value> Builtins::bytes_of(const Value& source, String::Kind kind) {
  const std::pair key(source.identity(), kind);
  const auto [known, is_new] = converted_.try_emplace(key, source, std::nullopt);
  if (is_new) known->second.second = convert(source, kind);
  return known->second.second;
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
