#include <fmt/format.h>

#include <cmath>

#include "ckpt/text.h"
#include "ckpt/value.h"
#include "support/big_integer.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace {

class Printer {
 public:
  explicit Printer(std::size_t limit) : limit_(limit) {}

  std::string finish() && { return full() ? valid_utf8(out_.substr(0, limit_)) + "..." : std::move(out_); }

  void print(const Value& value) {
    if (full()) return;
    if (++depth_ > max_nesting) {
      limit_ = 0;
    } else if (const auto flag = value.boolean()) {
      out_ += *flag ? "True" : "False";
    } else if (const auto whole = value.integer()) {
      out_ += std::to_string(*whole);
    } else if (const auto real = value.number()) {
      const std::string digits = std::isnan(*real) ? "nan" : fmt::format("{}", *real);
      out_ += digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
    } else if (const String* string = value.string()) {
      print(*string);
    } else if (const Global* global = value.global()) {
      out_ += global->qualified();
    } else if (const Sequence* sequence = value.sequence()) {
      print(*sequence);
    } else if (const Dict* dict = value.dict()) {
      print(*dict);
    } else if (const Object* object = value.object()) {
      print(*object);
    } else if (const Tensor* tensor = value.tensor()) {
      out_ += fmt::format("tensor({} {})", name_of(tensor->dtype), format_shape(tensor->shape));
    } else {
      out_ += "None";
    }
    --depth_;
  }

 private:
  bool full() const { return out_.size() > limit_; }

  void print(const String& string) {
    if (string.kind == String::Kind::big_integer) {
      out_ += big_integer_digits(string.data);
      return;
    }
    const bool binary = string.kind == String::Kind::bytes || string.kind == String::Kind::bytearray;
    const std::string text = replace_all(std::string_view(string.data).substr(0, limit_), "\\", "\\\\");
    out_ += fmt::format("{}'{}'", binary ? "b" : "", printable(replace_all(text, "'", "\\'")));
  }

  void print(const Sequence& sequence) {
    using enum Sequence::Kind;
    const std::string_view brackets = sequence.kind == list ? "[]" : sequence.kind == tuple ? "()" : "{}";
    out_ += brackets[0];
    print(sequence.items);
    if (sequence.kind == tuple && sequence.items.size() == 1) out_ += ',';
    out_ += brackets[1];
  }

  void print(const std::vector<Value>& items) {
    for (const Value& item : items) {
      if (full()) return;
      if (&item != items.data()) out_ += ", ";
      print(item);
    }
  }

  void print(const Dict& dict) {
    out_ += '{';
    for (const Dict::Entry& entry : dict.entries) {
      if (full()) return;
      if (&entry != dict.entries.data()) out_ += ", ";
      print(entry.first);
      out_ += ": ";
      print(entry.second);
    }
    out_ += '}';
  }

  void print(const Object& object) {
    print(object.type);
    out_ += '(';
    print(object.arguments);
    print(object.items);
    if (!object.entries.entries.empty()) print(object.entries);
    if (!object.state.is_none()) {
      if (out_.back() != '(') out_ += ", ";
      print(object.state);
    }
    out_ += ')';
  }

  std::string out_;
  std::size_t limit_;
  std::size_t depth_ = 0;
};

}  // namespace

std::string repr(const Value& value, std::size_t limit) {
  Printer printer(limit);
  printer.print(value);
  return std::move(printer).finish();
}

}  // namespace ckpt
