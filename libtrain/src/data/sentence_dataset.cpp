#include "data/sentence_dataset.h"

#include <fmt/format.h>

#include "ckpt/error.h"

namespace ckpt::train {

SentenceDataset::SentenceDataset(std::vector<TokenLines> inputs, LabelFiles labels,
                                 const SentenceLayout& layout)
    : inputs_(std::move(inputs)), labels_(std::move(labels)), layout_(layout) {
  for (const TokenLines& input : inputs_) input.check_aligned_with(inputs_.front());
}

std::vector<float> SentenceDataset::read_labels(std::int64_t first, std::int64_t count) const {
  std::vector<float> values;
  while (count > 0) {
    const auto [file, row] = inputs_.front().locate(first);
    const std::int64_t rows = std::min(count, file.size() - row);
    if (const auto labels = labels_.find(&file); labels != labels_.end())
      std::ranges::copy(labels->second->read(row, rows), std::back_inserter(values));
    first += rows;
    count -= rows;
  }
  return values;
}

std::vector<SampleSize> SentenceDataset::sizes(std::int64_t first, std::int64_t count) const {
  read_labels(first, count);
  std::vector<std::vector<std::int32_t>> columns;
  columns.reserve(inputs_.size());
  for (const TokenLines& input : inputs_) columns.push_back(input.lengths(first, count));

  std::vector<SampleSize> result(count);
  std::vector<std::int32_t> lengths(columns.size());
  for (std::int64_t index = 0; index < count; ++index) {
    std::ranges::transform(columns, lengths.begin(), [&](const auto& column) { return column[index]; });
    try {
      result[index].source = layout_.measure(lengths);
    } catch (const Error& error) {
      const auto [file, row] = inputs_.front().locate(first + index);
      throw Error(file.index_path(), fmt::format("line {}: {}", row + 1, error.what()));
    }
  }
  return result;
}

Sample SentenceDataset::sample(std::int64_t row) const {
  std::vector<Tokens> lines;
  lines.reserve(inputs_.size());
  for (const TokenLines& input : inputs_) lines.push_back(input.line(row));
  Sample sample = layout_.assemble(row, lines);
  sample.label = read_labels(row, 1);
  return sample;
}

}  // namespace ckpt::train
