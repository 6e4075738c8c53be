#pragma once

#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "ckpt/help_page.h"
#include "options/command_line.h"
#include "options/declaration.h"

namespace ckpt::train {

/// When an option takes its value from the checkpoint.
enum class Inheritance {
  by_group,  ///< if its flag is absent, and its group is one of those that inherit
  binding,   ///< always; a flag that says otherwise is an error
  never,
};

/// The settings of a checkpoint, flat, with --model-overrides applied.
struct StoredSettings {
  std::filesystem::path file;
  Dict values;
  std::set<std::string> inheriting_groups;
};

/// Gives each option its value as it is declared: from the command line, or else the checkpoint, the
/// architecture's preset or its default. It remembers the declarations, for --help and for checkpoints.
class Options {
 public:
  /// Checks a value from any source and brings it into its stored form. Throws what is wrong with it.
  using Parser = std::function<Value(const Value&)>;

  explicit Options(CommandLine command_line = {}) : command_line_(std::move(command_line)) {}

  /// Options that stand for no run: every alternative declares its flags, and no file is opened.
  static Options catalogue();
  bool is_catalogue() const { return is_catalogue_; }

  void inherit(StoredSettings stored) { stored_ = std::move(stored); }
  void preset(Dict values) { preset_ = std::move(values); }

  bool given(const std::string& name) const { return given_.contains(name) || command_line_.contains(name); }
  const StoredSettings& stored() const { return stored_; }
  const std::vector<std::string>& operands() const { return command_line_.operands(); }

  /// `option.value` is the default.
  Value declare(Declaration option, Inheritance inheritance, const Parser& parse);
  /// Sets what checkpoints store under `key`, where that is derived and not given.
  void record(const std::string& group, const std::string& key, Value value);

  /// Refuses flags of alternatives that were not chosen, and reports those that have no effect.
  void finish(const Options& catalogue) const;

  /// If `are_idle`, reports those of these flags that were given as having no effect `when`.
  void report_idle(bool are_idle, std::string_view when, const std::vector<std::string>& names) const;

  const std::vector<Declaration>& declarations() const { return declarations_; }
  /// The stored options of a group, or of all groups.
  Dict settings(const std::optional<std::string>& group = std::nullopt) const;
  /// Such as `--dropout 0.3 (was 0.1)`: the options of a group that differ from the checkpoint's.
  std::vector<std::string> departures(const std::string& group) const;

 private:
  struct Recorded {
    std::string group;
    std::string key;
    Value value;
  };

  const Value* find_stored(const Declaration& option) const;

  CommandLine command_line_;
  StoredSettings stored_;
  Dict preset_;
  bool is_catalogue_ = false;
  std::set<std::string> given_;
  std::vector<Declaration> declarations_;
  std::vector<Recorded> recorded_;
};

/// True if Python would find two settings equal.
bool same_setting(const Value& left, const Value& right);

/// The flags under their headings, for --help.
void describe_flags(std::span<const Declaration> options, HelpPage& page);

}  // namespace ckpt::train
