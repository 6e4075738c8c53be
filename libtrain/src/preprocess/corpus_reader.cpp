#include "preprocess/corpus_reader.h"

#include <algorithm>
#include <utility>

#include "ckpt/error.h"
#include "io/text_file.h"
#include "preprocess/pipeline.h"

namespace ckpt::train {
namespace {

template <typename Work, typename Collect>
void process_blocks(const std::filesystem::path& path, Work work, Collect collect) {
  TextFile file(path);
  const auto check_and_work = [&](const TextBlock& block) {
    file.check_encoding(block);
    return blaming(path, [&] { return work(block); });
  };
  run_pipeline([&] { return file.next_block(); }, check_and_work, collect);
}

struct EncodedBlock : Sentences {
  /// These are left out of the sentences.
  std::int64_t trailing_blank_lines = 0;
  std::optional<std::int64_t> lone_cr_line;
};

EncodedBlock encode_block(const TextBlock& block, const RawText& text, const Dictionary& dictionary) {
  EncodedBlock encoded;
  for_each_line(block.text, [&](std::string_view line, bool ends_in_lone_cr) {
    if (ends_in_lone_cr && !encoded.lone_cr_line)
      encoded.lone_cr_line = block.first_line + std::ssize(encoded.lengths);
    encoded.add(line, text.codec, dictionary);
  });
  for (; !encoded.lengths.empty() && encoded.lengths.back() == 1; ++encoded.trailing_blank_lines) {
    encoded.lengths.pop_back();
    encoded.tokens.pop_back();
  }
  return encoded;
}

}  // namespace

void count_words(const RawText& text, WordCounter& counter) {
  const auto count_block = [&](const TextBlock& block) {
    for_each_line(block.text, [&](std::string_view line, bool) { counter.add(line, text.codec); });
    return true;
  };
  process_blocks(text.path, count_block, [](bool) {});
}

TextStatistics binarize(const RawText& text, const Dictionary& dictionary, TokenFileWriter& writer) {
  TextStatistics statistics;
  const auto write = [&](const EncodedBlock& block) {
    if (!block.lengths.empty()) {
      statistics.tokens += statistics.trailing_blank_lines + std::ssize(block.tokens);
      append_empty_sentences(writer, std::exchange(statistics.trailing_blank_lines, 0));
      writer.append(block.tokens, block.lengths);
    }
    statistics.trailing_blank_lines += block.trailing_blank_lines;
    statistics.unknown_tokens += std::ranges::count(block.tokens, unk_token);
    if (!statistics.lone_cr_line) statistics.lone_cr_line = block.lone_cr_line;
  };
  process_blocks(
      text.path, [&](const TextBlock& block) { return encode_block(block, text, dictionary); }, write);
  statistics.lines = writer.size();
  return statistics;
}

void append_empty_sentences(TokenFileWriter& writer, std::int64_t count) {
  writer.append(Tokens(count, eos_token), std::vector<std::int32_t>(count, 1));
}

}  // namespace ckpt::train
