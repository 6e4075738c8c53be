#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "ckpt/tensor.h"

namespace ckpt {

struct Sequence;
class Dict;
struct Object;
struct TensorRecord;

/// Anything that Python keeps as a run of bytes.
struct String {
  enum class Kind : std::uint8_t {
    text,     ///< str, in UTF-8
    python2,  ///< Python 2's str, whose encoding is unknown
    bytes,
    bytearray,
    big_integer,  ///< an int beyond 64 bits, in little-endian two's complement
  };
  Kind kind = Kind::text;
  std::string data;
};

/// The name of a Python class or function. It is never imported.
struct Global {
  std::string module;
  std::string name;

  std::string qualified() const { return module + '.' + name; }
};

/// One node of a checkpoint. As in Python, copies of a Value refer to the same list, dict, object or tensor.
class Value {
 public:
  /// None.
  Value() = default;
  template <std::same_as<bool> Bool>
  Value(Bool flag) : node_(flag) {}
  template <std::integral Integer>
    requires(!std::same_as<Integer, bool>)
  Value(Integer number) : node_(static_cast<std::int64_t>(number)) {}
  Value(double number) : node_(number) {}
  Value(const char* text) : Value(std::string(text)) {}
  Value(std::string_view text) : Value(std::string(text)) {}
  Value(std::string text);
  Value(String string);
  Value(Global global);
  Value(Sequence sequence);
  Value(Dict dict);
  Value(Object object);
  Value(Tensor tensor);
  Value(TensorRecord record);

  bool is_none() const { return std::holds_alternative<std::monostate>(node_); }
  std::optional<bool> boolean() const;
  std::optional<std::int64_t> integer() const;
  /// A float, or an integer as one.
  std::optional<double> number() const;
  /// A str of Python 3 or 2.
  std::optional<std::string_view> text() const;

  // Each of these is null for a value of another type.
  const String* string() const { return get<const String>(); }
  const Global* global() const { return get<const Global>(); }
  Sequence* sequence() const { return get<Sequence>(); }
  Dict* dict() const { return get<Dict>(); }
  Object* object() const { return get<Object>(); }
  TensorRecord* record() const { return get<TensorRecord>(); }
  Tensor* tensor() const;

  /// The entries of a dict or of a dict subclass, or else an object's attributes. Null if it has neither.
  Dict* fields() const;
  /// The field or list item of this name, or None.
  Value operator[](std::string_view key) const;
  /// The value at a path such as `optimizer_history/0/num_updates`, or None.
  Value at(std::string_view path) const;

  /// Equal for copies of one Value. Null for None, booleans and numbers, which have no identity.
  const void* identity() const;

 private:
  friend class CycleCollector;

  template <typename Node>
  Node* get() const {
    const auto* node = std::get_if<std::shared_ptr<Node>>(&node_);
    return node ? node->get() : nullptr;
  }

  std::variant<std::monostate, bool, std::int64_t, double, std::shared_ptr<const String>,
               std::shared_ptr<const Global>, std::shared_ptr<Sequence>, std::shared_ptr<Dict>,
               std::shared_ptr<Object>, std::shared_ptr<TensorRecord>>
      node_;
};

struct Sequence {
  enum class Kind : std::uint8_t { list, tuple, set, frozenset };
  Kind kind = Kind::list;
  std::vector<Value> items;
};

/// Keys and values in insertion order. Keys may be of any type; look-up is by text and takes linear time.
class Dict {
 public:
  using Entry = std::pair<Value, Value>;

  Dict() = default;
  Dict(std::initializer_list<Entry> initial) : entries(initial) {}

  /// Null if there is no such key. An integer key is found by its digits.
  const Value* find(std::string_view key) const;
  Value* find(std::string_view key);
  /// Replaces the key's value, or appends the key.
  void set(std::string_view key, Value value);
  /// False if there was no such key.
  bool erase(std::string_view key);

  std::vector<Entry> entries;
};

/// The inert record of a pickled instance: how Python would build it, and what it would then put into it.
struct Object {
  enum class Construction : std::uint8_t {
    call,      ///< type(*arguments)
    allocate,  ///< type.__new__(type, *arguments, **keywords)
  };
  Construction construction = Construction::call;
  Value type;  ///< usually a Global
  std::vector<Value> arguments;
  Value keywords;
  std::vector<Value> items;  ///< of a list subclass
  Dict entries;              ///< of a dict subclass, such as OrderedDict
  Value state;               ///< usually a dict of attributes

  /// Such as `argparse.Namespace`. Empty if the type is itself computed.
  std::string type_name() const;
};

/// A tensor, with what Python knew about it beyond its values.
struct TensorRecord {
  enum class Kind : std::uint8_t { tensor, parameter, storage, numpy };
  Tensor tensor;
  Kind kind = Kind::tensor;
  bool requires_grad = false;
  std::string device = "cpu";
  Value quantizer;   ///< of a quantized tensor: (scheme, scale, zero point), and the axis if per channel
  Value subclass;    ///< its class, where that or its attributes were pickled
  Value attributes;  ///< set on the instance
  Value rebuilder;   ///< of a NumPy array: the function that its pickle named
  /// The name of a format that packs several values together (quint4x2, GGUF's Q4_K).
  /// `tensor` then holds the raw bytes, and `encoded_shape` the shape of the values.
  std::string encoding;
  Shape encoded_shape;
};

Value make_list(std::vector<Value> items = {});
Value make_tuple(std::vector<Value> items = {});
Value make_ordered_dict(Dict entries = {});
/// An `argparse.Namespace`.
Value make_namespace(Dict attributes);

/// The value as Python would print it, cut short after about `limit` bytes.
std::string repr(const Value& value, std::size_t limit = 200);

/// A copy in which Namespaces and OmegaConf trees have become dicts and lists, and NumPy scalars, enums and
/// paths have become numbers and strings. Tensors and unknown objects are shared with the original.
Value plain(const Value& value);

}  // namespace ckpt
