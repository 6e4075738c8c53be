#pragma once

#include <functional>
#include <string>

#include "ckpt/value.h"
#include "pickle/instructions.h"
#include "support/flat_map.h"

namespace ckpt {

/// Writes protocol 2, in the opcodes that `torch.load(weights_only=True)` accepts wherever there is a choice.
/// Identity and cycles are kept. The output depends on the values alone.
class Pickler {
 public:
  /// Says how a tensor is spelled, as values that hold none. In those, `persistent(id)` marks a persistent
  /// id.
  using TensorSpeller = std::function<Value(const TensorRecord&)>;

  explicit Pickler(TensorSpeller speller) : speller_(std::move(speller)) {}

  static Value persistent(Value id);
  /// Stands for Python's `bytes`, which the pickle then reads from `storage` instead of holding them.
  static Value bytes(StoragePtr storage);

  StoragePtr dump(const Value& root) &&;

 private:
  void put(Op op) { out_ += static_cast<char>(op); }
  void put_counted(Op op, std::string_view bytes);
  void put_length(Op op, std::uint64_t length);
  void write(const Value& value);
  void write_integer(std::int64_t number);
  void write_string(const String& string);
  void write_bytes(const StoragePtr& bytes);
  void write_text(const std::string& text);
  void write_global(const Global& global);
  void write_container(const Value& value, const void* identity);
  void write_sequence(const Sequence& sequence, const void* identity);
  void write_tuple(const std::vector<Value>& items);
  void write_items(const std::vector<Value>& items);
  void write_entries(const Dict& dict);
  void write_object(const Object& object, const void* identity);
  void write_call(const Global& function, const std::vector<Value>& arguments);

  std::uint32_t remember();
  void recall(std::uint32_t slot);
  /// Returns false if writing the value's own parts has already built it, and swaps that one in.
  bool remember_unless_built(const void* identity);

  TensorSpeller speller_;
  /// The pickle so far is these and then `out_`.
  std::vector<StoragePtr> pieces_;
  std::string out_;
  /// For the containers with several parents: their memo slot, once they have one.
  FlatMap<const void*, std::optional<std::uint32_t>> shared_;
  FlatMap<std::string, std::uint32_t> text_slots_;
  /// By module, a line break and name.
  FlatMap<std::string, std::uint32_t> global_slots_;
  std::uint32_t next_slot_ = 0;
  std::size_t depth_ = 0;
};

}  // namespace ckpt
