#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ckpt/rewrite.h"

namespace ckpt {

enum class Side { fairseq, huggingface };

/// One thing under its two names.
struct NamePair {
  std::string_view fairseq;
  std::string_view huggingface;

  std::string_view on(Side side) const { return side == Side::fairseq ? fairseq : huggingface; }
};

/// One model on its way from one layout to the other. Faults are collected, so that all can be told at once.
class Mapping {
 public:
  Mapping(Rewrite& draft, Side source, Value settings);

  Side source() const { return source_; }
  Side target() const { return source_ == Side::fairseq ? Side::huggingface : Side::fairseq; }
  bool to_fairseq() const { return source_ == Side::huggingface; }

  /// fairseq's flat flags or config.json, as read and as they will be written.
  const Value settings;
  Dict new_settings;

  /// A source weight that has not been taken yet, or null.
  const Tensor* find(const std::string& name) const;
  std::optional<Tensor> take(const std::string& name);
  void put(std::string name, Tensor tensor);
  /// The size of a dimension of a source weight, or 0.
  std::int64_t size_of(const std::string& name, std::size_t axis) const;
  /// How many of `prefix`0, `prefix`1, ... the source has.
  std::int64_t count_layers(const std::string& prefix) const;

  /// Moves one weight, which must exist.
  void move_weight(std::string_view from, std::string_view to);
  /// Moves the weight and the bias of each module below `prefix`.
  void move_modules(NamePair prefix, std::span<const NamePair> modules);
  /// The same for each numbered layer below `prefix`. Returns their number.
  std::int64_t move_layers(NamePair prefix, std::span<const NamePair> modules);
  /// Drops the source weights whose names start so, and lists them in the report.
  void leave_out(const std::string& prefix);
  /// Takes a name that must hold the same values as `twin`. False if it is there and does not.
  bool take_alias(const std::string& name, const Tensor& twin);
  /// Gives every source weight that matches `from` a name that starts with `to` instead.
  void rename(std::string_view from, std::string_view to);

  /// Copies the settings that the source has.
  void copy_settings(std::span<const NamePair> names);
  /// Copies a number that the target cannot do without.
  void copy_required(NamePair name);
  void copy_activation(NamePair name, std::string_view fallback);

  void require(bool condition, std::string reason);
  void warn(std::string warning) { draft_.warnings.push_back(std::move(warning)); }
  void note(std::string note) { draft_.notes.push_back(std::move(note)); }

  /// The target's state dict. Throws if anything was refused, is missing or is left over.
  Value finish(std::string_view target_model);

 private:
  Rewrite& draft_;
  Side source_;
  std::map<std::string, Tensor> weights_;
  Dict mapped_;
  std::vector<std::string> reasons_;
  std::vector<std::string> missing_;
  std::vector<std::string> left_out_;
};

/// A tensor of one repeated value.
Tensor filled(float value, DType dtype, const Shape& shape);

/// Each moves the weights and settings of one family of models, in either direction.
Value map_roberta(Mapping& mapping);
Value map_m2m100(Mapping& mapping);

}  // namespace ckpt
