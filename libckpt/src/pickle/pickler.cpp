#include "pickle/pickler.h"

#include "model/graph.h"
#include "model/storages.h"
#include "pickle/latin1.h"
#include "support/bytes.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace {

// The types of the stand-ins. They are told by identity, so no file can forge them.
const Value persistent_marker = Global{"", "persistent id"};
const Value bytes_marker = Global{"", "bytes"};

}  // namespace

Value Pickler::persistent(Value id) {
  return Object{.type = persistent_marker, .arguments = {std::move(id)}};
}

Value Pickler::bytes(StoragePtr storage) {
  return Object{.type = bytes_marker, .arguments = {Tensor{.storage = std::move(storage)}}};
}

StoragePtr Pickler::dump(const Value& root) && {
  FlatSet<const void*> seen;
  seen.insert(root.identity());
  for_each_container(root, [&](const Value& parent) {
    for_each_child(parent, [&](const Value& child) {
      const bool has_identity =
          is_container(child) || (child.string() && child.string()->kind != String::Kind::text);
      const bool may_be_shared = CycleCollector::owners_of(child) > 1 || child.identity() == root.identity();
      if (has_identity && may_be_shared && !seen.insert(child.identity()))
        shared_.try_emplace(child.identity());
    });
  });
  seen = {};
  put(Op::proto);
  out_ += '\2';
  write(root);
  put(Op::stop);
  pieces_.push_back(make_storage(std::move(out_)));
  return concatenate(std::move(pieces_));
}

void Pickler::put_length(Op op, std::uint64_t length) {
  if (length > 0x7FFFFFFF)
    throw Error("a string or NumPy array passes the 2 GiB that PyTorch's pickle protocol allows");
  put(op);
  if (op == Op::short_binstring || op == Op::long1) {
    append(out_, static_cast<std::uint8_t>(length));
  } else {
    append(out_, static_cast<std::uint32_t>(length));
  }
}

void Pickler::put_counted(Op op, std::string_view bytes) {
  put_length(op, bytes.size());
  out_ += bytes;
}

std::uint32_t Pickler::remember() {
  if (next_slot_ <= 0xFF) {
    put(Op::binput);
    append(out_, static_cast<std::uint8_t>(next_slot_));
  } else {
    put(Op::long_binput);
    append(out_, next_slot_);
  }
  return next_slot_++;
}

void Pickler::recall(std::uint32_t slot) {
  if (slot <= 0xFF) {
    put(Op::binget);
    append(out_, static_cast<std::uint8_t>(slot));
  } else {
    put(Op::long_binget);
    append(out_, slot);
  }
}

bool Pickler::remember_unless_built(const void* identity) {
  std::optional<std::uint32_t>* slot = shared_.find(identity);
  if (!slot) return true;
  if (!*slot) {
    *slot = remember();
    return true;
  }
  put(Op::pop);
  recall(**slot);
  return false;
}

void Pickler::write(const Value& value) {
  if (const auto* slot = shared_.find(value.identity()); slot && *slot) {
    recall(**slot);
  } else if (value.is_none()) {
    put(Op::none);
  } else if (const auto flag = value.boolean()) {
    put(*flag ? Op::newtrue : Op::newfalse);
  } else if (const auto whole = value.integer()) {
    write_integer(*whole);
  } else if (const auto real = value.number()) {
    put(Op::binfloat);
    append(out_, byte_swap(std::bit_cast<std::uint64_t>(*real)));
  } else if (const String* string = value.string()) {
    write_string(*string);
    remember_unless_built(value.identity());
  } else if (const Global* global = value.global()) {
    write_global(*global);
  } else {
    // Spelling a tensor adds a few levels. Only a cycle that no pickle can express goes far beyond the limit.
    check_nesting(++depth_ / 2);
    write_container(value.record() ? speller_(*value.record()) : value, value.identity());
    --depth_;
  }
}

void Pickler::write_integer(std::int64_t number) {
  if (number >= 0 && number <= 0xFF) {
    put(Op::binint1);
    append(out_, static_cast<std::uint8_t>(number));
  } else if (number >= 0 && number <= 0xFFFF) {
    put(Op::binint2);
    append(out_, static_cast<std::uint16_t>(number));
  } else if (std::in_range<std::int32_t>(number)) {
    put(Op::binint);
    append(out_, static_cast<std::int32_t>(number));
  } else {
    std::string bytes;
    append(bytes, number);
    put_counted(Op::long1, bytes);
  }
}

void Pickler::write_string(const String& string) {
  const bool is_short = string.data.size() <= 0xFF;
  switch (string.kind) {
    case String::Kind::text: return write_text(string.data);
    case String::Kind::python2:
      return put_counted(is_short ? Op::short_binstring : Op::binstring, string.data);
    case String::Kind::big_integer: return put_counted(is_short ? Op::long1 : Op::long4, string.data);
    case String::Kind::bytearray:
      return write_call({"__builtin__", "bytearray"}, {String{String::Kind::bytes, string.data}});
    case String::Kind::bytes: return write_bytes(make_storage(string.data));
  }
}

void Pickler::write_bytes(const StoragePtr& bytes) {
  write_global({"_codecs", "encode"});
  if (constexpr std::uint64_t longest_held = 1024; bytes->size() <= longest_held) {
    put_counted(Op::binunicode, text_from_bytes(read_all(*bytes)));
    bytes->verify();
  } else {
    StoragePtr text = text_from_bytes(bytes);
    put_length(Op::binunicode, text->size());
    pieces_.push_back(make_storage(std::exchange(out_, {})));
    pieces_.push_back(std::move(text));
  }
  write_text("latin1");
  put(Op::tuple2);
  put(Op::reduce);
}

void Pickler::write_text(const std::string& text) {
  if (const std::uint32_t* slot = text_slots_.find(text)) return recall(*slot);
  put_counted(Op::binunicode, text);
  // Past a few thousand, short texts are names of tensors, which come only once.
  if (text_slots_.size() < 10'000 || text.size() > 200) text_slots_[text] = remember();
}

void Pickler::write_global(const Global& global) {
  std::string key;
  key.reserve(global.module.size() + 1 + global.name.size());
  key.append(global.module).append("\n").append(global.name);
  if (const std::uint32_t* slot = global_slots_.find(key)) return recall(*slot);
  if (contains(global.qualified(), "\n")) throw Error("a class name holds a line break");

  // Before protocol 4, a nested class is reached attribute by attribute.
  const std::vector<std::string_view> names = split(global.name, ".");
  for (std::size_t index = 1; index < names.size(); ++index) write_global({"__builtin__", "getattr"});
  put(Op::global);
  out_.append(global.module).append("\n").append(names.front()).append("\n");
  for (std::size_t index = 1; index < names.size(); ++index) {
    write_text(std::string(names[index]));
    put(Op::tuple2);
    put(Op::reduce);
  }
  global_slots_.try_emplace(std::move(key), remember());
}

void Pickler::write_container(const Value& value, const void* identity) {
  if (const Sequence* sequence = value.sequence()) return write_sequence(*sequence, identity);
  if (const Object* object = value.object()) return write_object(*object, identity);
  put(Op::empty_dict);
  remember_unless_built(identity);
  write_entries(*value.dict());
}

void Pickler::write_sequence(const Sequence& sequence, const void* identity) {
  if (sequence.kind == Sequence::Kind::list) {
    put(Op::empty_list);
    remember_unless_built(identity);
    return write_items(sequence.items);
  }
  if (sequence.kind == Sequence::Kind::tuple) {
    write_tuple(sequence.items);
  } else {
    write_call({"__builtin__", sequence.kind == Sequence::Kind::set ? "set" : "frozenset"},
               {make_list(sequence.items)});
  }
  remember_unless_built(identity);
}

void Pickler::write_tuple(const std::vector<Value>& items) {
  constexpr std::array by_length = {Op::empty_tuple, Op::tuple1, Op::tuple2, Op::tuple3};
  if (items.size() >= by_length.size()) put(Op::mark);
  for (const Value& item : items) write(item);
  put(items.size() < by_length.size() ? by_length[items.size()] : Op::tuple);
}

void Pickler::write_items(const std::vector<Value>& items) {
  if (items.empty()) return;
  put(Op::mark);
  for (const Value& item : items) write(item);
  put(Op::appends);
}

void Pickler::write_entries(const Dict& dict) {
  if (dict.entries.empty()) return;
  put(Op::mark);
  for (const auto& [key, value] : dict.entries) {
    write(key);
    write(value);
  }
  put(Op::setitems);
}

void Pickler::write_object(const Object& object, const void* identity) {
  if (object.type.identity() == bytes_marker.identity())
    return write_bytes(object.arguments.front().tensor()->storage);
  if (object.type.identity() == persistent_marker.identity()) {
    write(object.arguments.front());
    put(Op::binpersid);
  } else {
    write(object.type);
    write_tuple(object.arguments);
    if (!object.keywords.is_none()) write(object.keywords);
    const bool is_call = object.construction == Object::Construction::call;
    put(is_call ? Op::reduce : object.keywords.is_none() ? Op::newobj : Op::newobj_ex);
  }
  if (!remember_unless_built(identity)) return;
  write_items(object.items);
  write_entries(object.entries);
  if (object.state.is_none()) return;
  write(object.state);
  put(Op::build);
}

void Pickler::write_call(const Global& function, const std::vector<Value>& arguments) {
  write_global(function);
  write_tuple(arguments);
  put(Op::reduce);
}

}  // namespace ckpt
