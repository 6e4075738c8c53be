#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "data/dictionary.h"
#include "options/option_group.h"

namespace ckpt::train {

/// Cuts raw text into the pieces that a dictionary lists, and joins them again. Any thread may use it.
class SubwordModel {
 public:
  virtual ~SubwordModel() = default;

  /// The pieces of valid UTF-8, with spaces between them.
  virtual std::string encode(std::string_view line) const = 0;
  virtual std::string decode(std::string_view pieces) const = 0;

  /// False if `encode` can never give this.
  virtual bool knows(std::string_view /*piece*/) const { return true; }
  /// Every piece, special symbols first, if the model brings the numbers that a network knows them by.
  virtual std::span<const std::string> numbered_pieces() const { return {}; }
};

/// Throws if `dictionary` was made for other pieces. A few would match by chance, and get wrong ids.
void check_pieces(const Dictionary& dictionary, const SubwordModel& subwords);

/// Loads a model, or gives null if text is in pieces already.
using SubwordLoader = std::function<std::unique_ptr<SubwordModel>()>;

/// Reads --bpe and its options.
SubwordLoader configure_subwords(const OptionGroup& in);

/// If `are_idle`, reports those options as having no effect `when`.
void report_idle_subwords(const Options& options, bool are_idle, std::string_view when);

/// Undoes a way of marking subwords: fairseq's --post-process.
using PostProcess = std::function<std::string(std::string_view)>;

/// Declares a flag that names a PostProcess. The result is empty if the flag is absent.
PostProcess configure_post_process(const OptionGroup& in, std::string_view names, std::string_view help);

}  // namespace ckpt::train
