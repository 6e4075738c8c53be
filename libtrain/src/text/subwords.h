#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "options/option_group.h"

namespace ckpt::train {

/// Cuts raw text into the pieces that a dictionary lists, and joins them again. Any thread may use it.
class SubwordModel {
 public:
  virtual ~SubwordModel() = default;

  /// The pieces, with spaces between them.
  virtual std::string encode(std::string_view line) const = 0;
  virtual std::string decode(std::string_view pieces) const = 0;
};

/// Reads --bpe and its options. The result loads the model, or gives null if text is in pieces already.
std::function<std::unique_ptr<SubwordModel>()> configure_subwords(const OptionGroup& in);

/// Undoes a way of marking subwords: fairseq's --post-process.
using PostProcess = std::function<std::string(std::string_view)>;

/// Declares a flag that names a PostProcess. The result is empty if the flag is absent.
PostProcess configure_post_process(const OptionGroup& in, std::string_view names, std::string_view help);

}  // namespace ckpt::train
