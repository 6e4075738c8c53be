#pragma once

#include <tbb/enumerable_thread_specific.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/dictionary.h"
#include "text/subwords.h"

// What plain text and tables share. A null SubwordModel means that the text is in pieces already.
namespace ckpt::train {

/// `path`, or else the same with `.gz`.
std::filesystem::path find_text_file(const std::filesystem::path& path);

/// Counts the words of lines that any thread may add.
class WordCounter {
 public:
  explicit WordCounter(const SubwordModel* subwords) : subwords_(subwords) {}

  void add(std::string_view line);
  WordCounts total() const;

 private:
  const SubwordModel* subwords_;
  tbb::enumerable_thread_specific<WordCounts> counts_by_thread_;
};

/// Sentences that lie end to end.
struct Sentences {
  void add(std::string_view line, const SubwordModel* subwords, const Dictionary& dictionary);

  Tokens tokens;
  std::vector<std::int32_t> lengths;
};

/// Such as `1,204 tokens, 0.5% replaced by <unk>`.
std::string describe_tokens(std::int64_t tokens, std::int64_t unknown_tokens);

/// The dictionary in `file`, or else the subword model's own. None if one must be built from the text.
std::optional<Dictionary> given_dictionary(const std::optional<std::filesystem::path>& file,
                                           const SubwordModel* subwords);

/// Throws if a different dictionary is at `path`: the data and models made with it would become useless.
void protect_dictionary(const std::filesystem::path& path, const Dictionary& replacement);

/// `dictionary` with the <mask> that ends the subword model's own, which tasks append and files leave out.
Dictionary with_mask(Dictionary dictionary, const SubwordModel* subwords);

}  // namespace ckpt::train
