#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "tokenizer/pattern.h"
#include "vocabulary/added_tokens.h"

namespace ckpt {

/// Finds the tokens that are recognised whole, before the text between them is cut.
class AddedTokenFinder {
 public:
  explicit AddedTokenFinder(std::vector<AddedToken> tokens);

  bool has(std::string_view content) const { return pattern_.find(content) == content; }
  /// Calls `visit(text, token)` for each stretch of text and the token after it, which is null after the
  /// last.
  void split(std::string_view line,
             const std::function<void(std::string_view, const AddedToken*)>& visit) const;

 private:
  std::vector<AddedToken> tokens_;
  Pattern pattern_;
};

}  // namespace ckpt
