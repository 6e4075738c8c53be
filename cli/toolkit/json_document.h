#pragma once
// What every report under --json is made of.

#include <cmath>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <utility>

#include "ckpt/rewrite.h"
#include "ckpt/text.h"
#include "ckpt/warning.h"

namespace ckpt::cli {

using Json = nlohmann::ordered_json;

inline Json text(std::string_view bytes) { return valid_utf8(bytes); }

inline Json text_or_null(const std::string& bytes) { return bytes.empty() ? Json() : text(bytes); }

inline Json number(double value) {
  if (std::isfinite(value)) return value;
  return std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf";
}

template <typename Item, typename Convert>
Json array(const std::vector<Item>& items, Convert convert) {
  Json out = Json::array();
  for (const Item& item : items) out.push_back(convert(item));
  return out;
}

template <typename Item>
Json or_null(const std::optional<Item>& item) {
  return item ? Json(*item) : Json();
}

inline Json texts(const std::vector<std::string>& items) { return array(items, text); }

inline Json sentence_of(const std::string& warning) { return text(warning_sentence(warning)); }
inline Json code_of(const std::string& warning) { return text(warning_code(warning)); }

inline Json shares(const std::vector<Share>& items) {
  return array(items, [](const Share& share) { return Json{{"code", share.code}, {"bytes", share.bytes}}; });
}

/// A setting is a scalar or a flat list of them. Anything else is given as Python would print it.
inline Json scalar(const Value& value) {
  if (value.is_none()) return {};
  if (value.boolean()) return *value.boolean();
  if (value.integer()) return *value.integer();
  if (value.number()) return number(*value.number());
  return value.text() ? text(*value.text()) : text(repr(value, 2000));
}

inline Json setting(const Value& value) {
  if (value.fields() && value.fields()->entries.empty()) return Json::object();
  return value.sequence() ? array(value.sequence()->items, scalar) : scalar(value);
}

/// Prints one object, a key to a line. A long list is printed item by item instead of being built whole.
class Document {
 public:
  Document& add(const char* key, const Json& value) {
    open(key);
    put(value);
    return *this;
  }

  template <typename Item, typename Convert>
  Document& add_list(const char* key, const std::vector<Item>& items, Convert convert) {
    open(key);
    std::fputs("[", stdout);
    for (const Item& item : items) {
      std::fputs(&item == items.data() ? "\n    " : ",\n    ", stdout);
      put(convert(item));
    }
    std::fputs(items.empty() ? "]" : "\n  ]", stdout);
    return *this;
  }

  ~Document() { std::fputs("\n}\n", stdout); }

 private:
  void open(const char* key) { std::printf("%s\n  \"%s\": ", std::exchange(separator_, ","), key); }
  // ASCII only, so that no control character from a file reaches a terminal.
  static void put(const Json& value) { std::fputs(value.dump(-1, ' ', true).c_str(), stdout); }

  const char* separator_ = "{";
};

}  // namespace ckpt::cli
