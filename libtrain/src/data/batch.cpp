#include "data/batch.h"

#include <algorithm>
#include <functional>

namespace ckpt::train {
namespace {

template <typename Row>
TokenMatrix pad_rows(const std::vector<Sample>& samples, bool on_left, Row row_of) {
  TokenMatrix matrix{.rows = std::ssize(samples)};
  for (const Sample& sample : samples)
    matrix.columns = std::max<std::int64_t>(matrix.columns, std::ssize(std::invoke(row_of, sample)));
  matrix.tokens.assign(matrix.rows * matrix.columns, pad_token);
  auto start = matrix.tokens.begin();
  for (const Sample& sample : samples) {
    const Tokens& row = std::invoke(row_of, sample);
    std::ranges::copy(row, start + (on_left ? matrix.columns - std::ssize(row) : 0));
    start += matrix.columns;
  }
  return matrix;
}

Tokens decoder_input_of(const Sample& sample) {
  Tokens tokens = sample.target;
  if (tokens.empty()) return tokens;
  std::shift_right(tokens.begin(), tokens.end(), 1);
  tokens.front() = sample.start;
  return tokens;
}

}  // namespace

Batch collate(std::vector<Sample> samples, Padding padding) {
  std::ranges::stable_sort(samples, std::greater(),
                           [](const Sample& sample) { return sample.source.size(); });
  Batch batch{.source = pad_rows(samples, padding.source_left, &Sample::source),
              .target = pad_rows(samples, padding.target_left, &Sample::target),
              .decoder_input = pad_rows(samples, padding.target_left, decoder_input_of),
              .padding = padding};
  for (std::size_t index = 0; !samples.empty() && index < samples.front().choices.size(); ++index)
    batch.choices.push_back(
        pad_rows(samples, padding.source_left,
                 [&](const Sample& sample) -> const Tokens& { return sample.choices[index]; }));
  batch.target_tokens = batch.target.real_tokens();
  for (std::size_t index = 0; !samples.empty() && index < samples.front().directions.size(); ++index) {
    std::vector<Sample> own;
    own.reserve(samples.size());
    for (const Sample& sample : samples) own.push_back(sample.directions[index]);
    batch.directions.push_back(collate(std::move(own), padding));
    batch.directions.back().direction = index;
    batch.target_tokens += batch.directions.back().target_tokens;
  }
  batch.samples = std::move(samples);
  return batch;
}

Batch read_batch(const Split& split, std::span<const SampleRef> places) {
  std::vector<Sample> samples;
  samples.reserve(places.size());
  for (const SampleRef& place : places) samples.push_back(split.corpora[place.corpus].dataset->read(place));
  return collate(std::move(samples), split.padding);
}

}  // namespace ckpt::train
