#include "pickle/unpickler.h"

#include <fmt/format.h>

#include <map>
#include <unordered_map>

#include "model/graph.h"
#include "model/storages.h"
#include "pickle/builtins.h"
#include "pickle/instructions.h"
#include "support/big_integer.h"
#include "support/limits.h"

namespace ckpt {
namespace {

/// Only the slots that are fetched again. Python memoizes nearly everything, and keeping all of that would
/// take several times the memory of the result. A tree, since a file could choose slots whose hashes collide.
using Memo = std::map<std::int64_t, std::optional<Value>>;

bool makes_value(Op op) {
  using enum Op;
  for (const Op other : {proto, frame, stop, mark, pop, pop_mark, binput, memoize, binget, append, appends,
                         setitem, setitems, additems, build}) {
    if (op == other) return false;
  }
  return true;
}

class Unpickler {
 public:
  Unpickler(Cursor& cursor, PickleDialect& dialect, Checkpoint& owner)
      : cursor_(cursor),
        dialect_(dialect),
        owner_(owner),
        builtins_(dialect.long_strings),
        is_one_pass_(dialect.has_payloads()),
        most_values_(is_one_pass_ ? max_pickle_values / 4 : max_pickle_values) {}

  Value run() {
    const std::uint64_t start = cursor_.position();
    is_one_pass_ ? cursor_.skip(cursor_.remaining()) : look_ahead();
    repeatable_bytes_ = max_repeated_bytes + 2 * (cursor_.position() - start);
    cursor_.seek(start);
    dialect_.protocol = 0;
    // A compressed pickle can only be read from front to back, so nothing is left in it for later.
    const bool is_compressed = cursor_.source()->stored_size() != cursor_.source()->size();
    const std::uint64_t longest_read = is_compressed ? max_size : 1024;
    for (Instruction step = next(longest_read); step.op != Op::stop; step = next(longest_read)) {
      if (is_one_pass_) count_against_limit(step.op);
      execute(step);
    }
    Value root = take();
    dialect_.long_strings.settle(root);
    return root;
  }

  std::uint64_t offset() const { return offset_; }

 private:
  Instruction next(std::uint64_t longest_read) {
    offset_ = cursor_.position();
    return read_instruction(cursor_, longest_read);
  }

  /// A first pass, which enforces the limit before anything is built and finds the memo slots that matter.
  void look_ahead() {
    for (Instruction step = next(0); step.op != Op::stop; step = next(0)) {
      if (step.op == Op::binget) memo_.try_emplace(step.integer);
      count_against_limit(step.op);
    }
  }

  void count_against_limit(Op op) {
    values_ += makes_value(op) ? 1 : 0;
    if (values_ > most_values_ || ++instructions_ > 3 * most_values_) too_many_values();
  }

  [[noreturn]] void too_many_values() const {
    throw Error(fmt::format("it holds more values than the limit of {} million", most_values_ / 1'000'000));
  }

  void execute(Instruction& step) {
    using enum Op;
    switch (step.op) {
      case proto: return set_protocol(step.integer);
      case frame:
      case readonly_buffer: return;
      case mark: return marks_.push_back(stack_.size());
      case pop: return discard();
      case pop_mark: return static_cast<void>(take_to_mark());
      case dup: return push_again(top());
      case binput: return remember(step.integer);
      case memoize: return remember(memoized_);
      case binget: return recall(step.integer);

      case none: return push({});
      case newtrue: return push(true);
      case newfalse: return push(false);
      case binint: return push(step.integer);
      case binfloat: return push(step.real);
      case long1: return push(integer_from_bytes(std::move(step.text)));
      case int_text:
      case long_text: return push_numeral(step.text);
      case binunicode: return push_string(String::Kind::text, step);
      case binstring: return push_string(String::Kind::python2, step);
      case binbytes: return push_string(String::Kind::bytes, step);
      case bytearray8: return push_string(String::Kind::bytearray, step);

      case empty_tuple: return push(make_tuple());
      case tuple1: return push(make_tuple(take_many(1)));
      case tuple2: return push(make_tuple(take_many(2)));
      case tuple3: return push(make_tuple(take_many(3)));
      case tuple: return push(make_tuple(take_to_mark()));
      case empty_list: return push(make_list());
      case list: return push(make_list(take_to_mark()));
      case empty_set: return push(Sequence{Sequence::Kind::set});
      case frozenset: return push(Sequence{Sequence::Kind::frozenset, take_to_mark()});
      case append: return add_items(take_many(1));
      case appends:
      case additems: return add_items(take_to_mark());
      case empty_dict: return push(Dict());
      case dict: return push_dict(take_to_mark());
      case setitem: return add_entries(take_many(2));
      case setitems: return add_entries(take_to_mark());

      case global: return push(import(step.text));
      case stack_global: return import_from_stack();
      case reduce: return construct(Object::Construction::call, {});
      case newobj: return construct(Object::Construction::allocate, {});
      case newobj_ex: return construct(Object::Construction::allocate, take());
      case inst: return instantiate(import(step.text), take_to_mark());
      case obj: return instantiate_from_mark();
      case build: return set_state(take());
      case persid: return push(dialect_.resolve(step.text));
      case binpersid: return push(dialect_.resolve(take()));
      default: throw Error("an opcode is out of place");
    }
  }

  void set_protocol(std::int64_t protocol) {
    if (protocol > 5) throw Error(fmt::format("it uses protocol {}, and only 0 to 5 are known", protocol));
    dialect_.protocol = static_cast<int>(protocol);
  }

  std::size_t available() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }

  void push(Value&& value) { stack_.push_back(std::move(value)); }

  void push_string(String::Kind kind, Instruction& step) {
    const auto skipped = static_cast<std::uint64_t>(step.integer);
    push(skipped == 0 ? String{kind, std::move(step.text)}
                      : dialect_.long_strings.add(
                            kind, slice(cursor_.source(), cursor_.position() - skipped, skipped)));
  }

  std::uint64_t string_bytes(const Value& value) const {
    if (const auto* in_file = dialect_.long_strings.find(value)) return in_file->bytes->stored_size();
    if (const Global* global = value.global()) return global->module.size() + global->name.size();
    return value.string() ? value.string()->data.size() : 0;
  }

  /// Whatever walks the result handles a string once for each reference, so those are limited here.
  void push_again(Value value) {
    const std::uint64_t bytes = string_bytes(value);
    if (bytes > repeatable_bytes_) throw Error("its references repeat strings past the limit of 500 MB");
    repeatable_bytes_ -= bytes;
    owner_.collector->watch(value);
    push(std::move(value));
  }

  Value& top() {
    if (available() == 0) throw Error("an opcode finds the stack empty");
    return stack_.back();
  }

  Value take() {
    Value value = std::move(top());
    stack_.pop_back();
    return value;
  }

  void discard() {
    if (available() == 0 && !marks_.empty()) return marks_.pop_back();
    take();
  }

  std::vector<Value> take_many(std::size_t count) {
    if (available() < count) throw Error("an opcode finds the stack empty");
    const auto first = stack_.end() - static_cast<std::ptrdiff_t>(count);
    std::vector<Value> values(std::make_move_iterator(first), std::make_move_iterator(stack_.end()));
    stack_.erase(first, stack_.end());
    return values;
  }

  std::vector<Value> take_to_mark() {
    if (marks_.empty()) throw Error("an opcode finds no mark");
    std::vector<Value> values = take_many(available());
    marks_.pop_back();
    return values;
  }

  void remember(std::int64_t slot) {
    ++memoized_;
    const Value& value = top();
    if (is_one_pass_) memo_.try_emplace(slot);
    if (const auto wanted = memo_.find(slot); wanted != memo_.end()) {
      wanted->second = value;
      if (value.object()) slot_of_object_[value.identity()] = slot;
    }
  }

  void recall(std::int64_t slot) {
    const std::optional<Value>& value = memo_[slot];
    if (!value) throw Error(fmt::format("memo slot {} is read before it is written", slot));
    push_again(*value);
  }

  void push_numeral(std::string_view digits) {
    if (digits == "00" || digits == "01") return push(digits == "01");
    if (digits.ends_with('L')) digits.remove_suffix(1);
    push(integer_from_digits(digits));
  }

  void add_items(std::vector<Value> items) {
    Sequence* sequence = top().sequence();
    const bool growable =
        sequence && (sequence->kind == Sequence::Kind::list || sequence->kind == Sequence::Kind::set);
    if (!growable && !top().object()) throw Error("items are added to something that is no list");
    auto& target = growable ? sequence->items : top().object()->items;
    if (target.empty()) return target.swap(items);
    target.insert(target.end(), std::make_move_iterator(items.begin()), std::make_move_iterator(items.end()));
  }

  void push_dict(std::vector<Value> keys_and_values) {
    push(Dict());
    add_entries(std::move(keys_and_values));
  }

  void add_entries(std::vector<Value> keys_and_values) {
    Dict* target = top().object() ? &top().object()->entries : top().dict();
    if (!target || keys_and_values.size() % 2 != 0)
      throw Error("entries are added to something that is no dict");
    for (std::size_t index = 0; index < keys_and_values.size(); index += 2) {
      target->entries.emplace_back(std::move(keys_and_values[index]), std::move(keys_and_values[index + 1]));
    }
  }

  Value import(std::string module, std::string name) {
    spend((module.size() + name.size()) / 16);
    Global global{std::move(module), std::move(name)};
    owner_.source.imports.insert(global.qualified());
    return global;
  }

  Value import(const std::string& lines) {
    const std::size_t end = lines.find('\n');
    return import(lines.substr(0, end), lines.substr(end + 1));
  }

  void import_from_stack() {
    const std::vector<Value> names = take_many(2);
    if (!names[0].text() || !names[1].text()) throw Error("a class is named by something that is no string");
    push(import(std::string(*names[0].text()), std::string(*names[1].text())));
  }

  /// Calls copy their arguments, and one shared list could be copied without end.
  void spend(std::uint64_t copied_values) {
    copied_ += copied_values;
    if (copied_ > 2 * most_values_) too_many_values();
  }

  void construct(Object::Construction construction, Value keywords) {
    const Value arguments = take();
    if (!arguments.sequence()) throw Error("a call's arguments are no tuple");
    std::vector<Value>& items = arguments.sequence()->items;
    const bool is_ours_alone = CycleCollector::owners_of(arguments) == 1;
    push_call(
        {construction, take(), is_ours_alone ? std::move(items) : std::vector(items), std::move(keywords)});
  }

  void instantiate_from_mark() {
    std::vector<Value> values = take_to_mark();
    if (values.empty()) throw Error("an opcode finds the stack empty");
    instantiate(values.front(), {values.begin() + 1, values.end()});
  }

  /// Python 2's classic classes skip their constructor when there is nothing to pass to it.
  void instantiate(Value type, std::vector<Value> arguments) {
    const auto construction = arguments.empty() ? Object::Construction::allocate : Object::Construction::call;
    push_call({construction, std::move(type), std::move(arguments)});
  }

  void push_call(Object&& call) {
    for (const Value& argument : call.arguments)
      spend(1 + (argument.sequence() ? argument.sequence()->items.size() : 0));
    std::optional<Value> known = builtins_.evaluate(call);
    if (!known) known = dialect_.evaluate(call);
    push(known ? std::move(*known) : Value(std::move(call)));
  }

  void set_state(const Value& state) {
    Value& target = top();
    if (std::optional<Value> finished = dialect_.finish(target, state)) {
      if (const auto slot = slot_of_object_.find(target.identity()); slot != slot_of_object_.end()) {
        std::optional<Value>& remembered = memo_.at(slot->second);
        if (remembered->identity() == target.identity()) remembered = finished;
      }
      target = std::move(*finished);
    } else if (target.object() && target.object()->state.is_none()) {
      target.object()->state = state;
    } else {
      throw Error("a state is given to something that cannot take one");
    }
  }

  Cursor& cursor_;
  PickleDialect& dialect_;
  Checkpoint& owner_;
  Builtins builtins_;
  bool is_one_pass_;
  std::uint64_t most_values_;
  std::uint64_t values_ = 0;
  std::uint64_t instructions_ = 0;
  std::vector<Value> stack_;
  std::vector<std::size_t> marks_;
  Memo memo_;
  std::unordered_map<const void*, std::int64_t> slot_of_object_;
  std::int64_t memoized_ = 0;
  std::uint64_t copied_ = 0;
  std::uint64_t repeatable_bytes_ = 0;
  std::uint64_t offset_ = 0;
};

}  // namespace

Value unpickle(Cursor& cursor, PickleDialect& dialect, Checkpoint& owner) {
  Unpickler unpickler(cursor, dialect, owner);
  try {
    Value root = unpickler.run();
    for_each_container(root, [](const Value&) {});  // checks the nesting, once and for all
    return root;
  } catch (const Truncated&) {
    throw;
  } catch (const Error& error) {
    if (error.names_file()) throw;
    throw Error(fmt::format("cannot read its pickle (at offset {}): {}", unpickler.offset(), error.what()));
  }
}

}  // namespace ckpt
