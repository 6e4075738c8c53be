#include "preprocess/corpus_reader.h"

#include <tbb/enumerable_thread_specific.h>
#include <tbb/parallel_pipeline.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <utility>

#include "io/text_file.h"

namespace ckpt::train {
namespace {

/// Reads blocks in turn, runs `work` on several at once, and hands its results to `collect` in the file's
/// order.
template <typename Work, typename Collect>
void process_blocks(const std::filesystem::path& path, Work work, Collect collect) {
  using Result = std::invoke_result_t<Work, const TextBlock&>;
  TextFile file(path);
  const auto read = [&](tbb::flow_control& flow) {
    auto block = file.next_block();
    if (!block) flow.stop();
    return std::move(block).value_or(TextBlock());
  };
  const auto check_and_work = [&](const TextBlock& block) {
    file.check_encoding(block);
    return work(block);
  };
  tbb::parallel_pipeline(2 * tbb::this_task_arena::max_concurrency(),
                         tbb::make_filter<void, TextBlock>(tbb::filter_mode::serial_in_order, read) &
                             tbb::make_filter<TextBlock, Result>(tbb::filter_mode::parallel, check_and_work) &
                             tbb::make_filter<Result, void>(tbb::filter_mode::serial_in_order, collect));
}

void count_line(std::string_view line, WordCounts& counts) {
  for_each_word(line, [&](std::string_view word) {
    auto found = counts.find(word);
    if (found == counts.end()) found = counts.emplace(word, 0).first;
    ++found->second;
  });
}

struct EncodedBlock {
  Tokens tokens;
  std::vector<std::int32_t> lengths;
  /// These are left out of the above.
  std::int64_t trailing_blank_lines = 0;
  std::optional<std::int64_t> lone_cr_line;
};

EncodedBlock encode_block(const TextBlock& block, const RawText& text, const Dictionary& dictionary) {
  EncodedBlock encoded;
  for_each_line(block.text, [&](std::string_view line, bool ends_in_lone_cr) {
    if (ends_in_lone_cr && !encoded.lone_cr_line)
      encoded.lone_cr_line = block.first_line + std::ssize(encoded.lengths);
    const std::size_t start = encoded.tokens.size();
    dictionary.encode(text.subwords ? text.subwords->encode(line) : line, encoded.tokens);
    encoded.lengths.push_back(static_cast<std::int32_t>(encoded.tokens.size() - start));
  });
  for (; !encoded.lengths.empty() && encoded.lengths.back() == 1; ++encoded.trailing_blank_lines) {
    encoded.lengths.pop_back();
    encoded.tokens.pop_back();
  }
  return encoded;
}

}  // namespace

void count_words(const RawText& text, WordCounts& counts) {
  tbb::enumerable_thread_specific<WordCounts> counts_by_thread;
  const auto count_block = [&](const TextBlock& block) {
    WordCounts& own = counts_by_thread.local();
    for_each_line(block.text, [&](std::string_view line, bool) {
      count_line(text.subwords ? text.subwords->encode(line) : line, own);
    });
    return true;
  };
  process_blocks(text.path, count_block, [](bool) {});
  for (const WordCounts& own : counts_by_thread)
    for (const auto& [word, count] : own) counts[word] += count;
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
