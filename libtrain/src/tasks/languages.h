#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/parallel_dataset.h"
#include "options/option_group.h"

namespace ckpt::train {

struct LanguageOptions {
  OptionGroup in;
  OptionGroup own = in.inheriting(Inheritance::never);
  std::vector<std::string> pairs = in.texts("lang-pairs", "such as de-en,fr-en, or a file that lists them");
  std::vector<std::string> languages = own.texts("langs", "all languages, in the order of their tokens");
  std::optional<std::string> language_file = own.text("lang-dict", "--langs as a file, one language a line");
};

/// The directions of --lang-pairs, with any file read.
std::vector<LanguagePair> resolve_pairs(const LanguageOptions& options);

/// The languages in the order of their tokens: from the flags, or else from the checkpoint, or else those of
/// `pairs`, sorted. Throws if the flags would give one of the checkpoint's languages another token.
std::vector<std::string> resolve_languages(const LanguageOptions& options,
                                           const std::vector<LanguagePair>& pairs);

}  // namespace ckpt::train
