#include "training/batch_cutter.h"

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "host/messages.h"

namespace ckpt::train {
namespace {

BatchShape with_row(BatchShape shape, const Sample& sample) {
  const auto widen = [](std::int32_t& width, const Tokens& tokens) {
    width = std::max(width, static_cast<std::int32_t>(tokens.size()));
  };
  ++shape.rows;
  widen(shape.padded.source, sample.source);
  widen(shape.padded.target, sample.target);
  for (const Tokens& choice : sample.choices) widen(shape.padded.source, choice);
  for (const Sample& pair : sample.directions) {
    widen(shape.padded.source, pair.source);
    widen(shape.padded.target, pair.target);
  }
  return shape;
}

BatchShape shape_of(const Batch& batch) {
  BatchShape shape;
  for (const Sample& sample : batch.samples) shape = with_row(shape, sample);
  return shape;
}

std::int64_t padded_tokens(const BatchShape& shape) { return shape.rows * shape.padded.longer(); }

/// These rows with the padding that they have in the whole, which the story model reads.
Batch part_of(const Batch& whole, std::int64_t first, std::int64_t rows) {
  const auto samples = whole.samples.begin() + first;
  Batch part = collate({samples, samples + rows}, whole.padding);
  for (const auto matrix : {&Batch::source, &Batch::target, &Batch::decoder_input}) {
    const std::int64_t columns = (whole.*matrix).columns;
    const auto tokens = (whole.*matrix).tokens.begin() + first * columns;
    part.*matrix = {rows, columns, {tokens, tokens + rows * columns}};
  }
  return part;
}

}  // namespace

bool BatchCutter::fits(const BatchShape& shape) const {
  return padded_tokens(shape) <= max_padded_tokens_ && (!fits_budget_ || fits_budget_(shape));
}

std::vector<Batch> BatchCutter::cut(const Batch& batch) const {
  if (batch.samples.empty()) return {};
  if (fits(shape_of(batch))) return {batch};

  std::vector<Batch> parts;
  for (auto next = batch.samples.begin(); next != batch.samples.end();) {
    const auto first = next;
    BatchShape shape = with_row({}, *next++);
    while (next != batch.samples.end() && fits(with_row(shape, *next))) shape = with_row(shape, *next++);
    parts.push_back(part_of(batch, first - batch.samples.begin(), next - first));
  }
  return parts;
}

void BatchCutter::avoid(const Batch& part) {
  const BatchShape shape = shape_of(part);
  if (shape.rows == 1)
    throw Error(fmt::format("out of memory on one sample of {}; {}",
                            format_count(shape.padded.longer(), "token"), advice_));
  max_padded_tokens_ = padded_tokens(shape) * 3 / 4;
  warn("out of memory on {} of {}; from now on batches are cut into parts of {} at most",
       format_count(shape.rows, "sample"), format_count(shape.padded.longer(), "token"),
       format_count(max_padded_tokens_, "token"));
}

}  // namespace ckpt::train
