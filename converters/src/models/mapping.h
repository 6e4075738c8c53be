#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ckpt/rewrite.h"
#include "ckpt/warning.h"
#include "models/families.h"
#include "tokenizers/vocabulary.h"

namespace ckpt {

enum class Direction { to_fairseq, from_fairseq };

/// One thing as fairseq names it, and as the other side does.
struct NamePair {
  std::string fairseq;
  std::string other;

  NamePair operator+(const NamePair& rest) const { return {fairseq + rest.fairseq, other + rest.other}; }
};

inline NamePair same_name(const std::string& name) { return {name, name}; }

/// Where transformers has <s>, <pad>, </s> and <unk>, as in Vocabulary::huggingface_specials.
using SpecialIds = std::array<std::int32_t, 4>;
inline constexpr SpecialIds fairseq_special_ids{0, 1, 2, 3};
enum Special : std::uint8_t { bos_id, pad_id, eos_id, unk_id };

/// One model on its way from one layout to the other. Faults are collected, so that all can be told at once.
class Mapping {
 public:
  Mapping(Rewrite& draft, Direction direction, Value settings);

  bool to_fairseq() const { return direction_ == Direction::to_fairseq; }
  const std::string& from(const NamePair& name) const { return to_fairseq() ? name.other : name.fairseq; }
  const std::string& to(const NamePair& name) const { return to_fairseq() ? name.fairseq : name.other; }

  /// fairseq's flat flags or config.json, as read and as they will be written.
  const Value settings;
  Dict new_settings;
  /// In fairseq's numbering, whichever the direction.
  std::optional<ModelText> text;
  /// Those that have a token in a Hugging Face folder's vocabulary.
  std::vector<std::string> languages;
  /// Of the source's vocabulary, and of the target's.
  std::array<SpecialIds, 2> specials{fairseq_special_ids, fairseq_special_ids};

  bool is_on(std::string_view setting) const { return settings[setting].boolean() == true; }
  void set(const Dict& values);

  /// A source weight that has not been taken yet, or null.
  const Tensor* find(const std::string& name) const;
  /// The names of those that start so.
  std::vector<std::string> names_below(const std::string& prefix) const;
  std::optional<Tensor> take(const std::string& name);
  /// Takes a matrix without which there is no model, and throws at once if there is none.
  Tensor take_matrix(const std::string& name);
  void put(std::string name, Tensor tensor);
  /// The size of a dimension of a source weight, or 0.
  std::int64_t size_of(const std::string& name, std::size_t axis) const;
  /// How many of `prefix`0, `prefix`1, ... the source has.
  std::int64_t count_layers(const std::string& prefix) const;

  /// Moves one weight, which must exist.
  void move_weight(const NamePair& name);
  /// Moves a module's weight and bias.
  void move_module(const NamePair& name);
  /// Moves the numbered layers below `prefix`, and sets `count` to their number. transformers builds only as
  /// many as its config says.
  void move_layers(const NamePair& prefix, const NamePair& count, Column column, bool reads_encoder);
  /// Drops the source weights whose names start so, and lists them in the report.
  void leave_out(const std::string& prefix);
  /// Gives every source weight that starts with `old` a name that starts with `replacement` instead.
  void rename(std::string_view old, std::string_view replacement);

  /// Copies a setting, or else `fallback` if that is not None.
  void copy_setting(const NamePair& name, const Value& fallback = {});
  /// Copies a number that the target cannot do without.
  void copy_required(const NamePair& name);
  /// `fallback` is in the source's words. Returns the activation in fairseq's.
  std::string copy_activation(const NamePair& name, std::string_view fallback);

  void require(bool condition, std::string reason);
  /// Refuses a source whose settings give `key` another value.
  void require_setting(std::string_view key, const Value& value);
  void warn(std::string_view code, std::string_view sentence) {
    draft_.warnings.push_back(coded(code, sentence));
  }
  void note(std::string note) { draft_.notes.push_back(std::move(note)); }

  /// The target's state dict. Throws if anything was refused, is missing or is left over.
  Value finish(std::string_view target_model);

 private:
  void move_fused(const NamePair& prefix, std::span<const Module> parts, Column column,
                  const std::string& kind);

  Rewrite& draft_;
  Direction direction_;
  std::map<std::string, Tensor> weights_;
  Dict mapped_;
  std::vector<std::string> reasons_;
  std::vector<std::string> missing_;
  std::vector<std::string> left_out_;
};

}  // namespace ckpt
