#include "ckpt/preview.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <mutex>

#include "kernels/numbers.h"
#include "model/views.h"
#include "support/parallel.h"

namespace ckpt {
namespace {

constexpr double nan = std::numeric_limits<double>::quiet_NaN();

/// `length` indices, cut into `parts` runs that differ in length by one at most.
struct Axis {
  std::uint64_t length;
  std::size_t parts;

  Axis(std::uint64_t indices, std::size_t most)
      : length(indices), parts(std::min<std::uint64_t>(indices, most)) {}

  std::uint64_t start(std::size_t part) const {
    return length / parts * part + length % parts * part / parts;
  }
  std::uint64_t extent(std::size_t part) const { return start(part + 1) - start(part); }
};

std::uint64_t matrix_rows(const Shape& shape) {
  const auto is_long = [](std::int64_t length) { return length > 1; };
  return std::ranges::count_if(shape, is_long) < 2 ? 1 : *std::ranges::find_if(shape, is_long);
}

/// Fills one row of the heat map, and counts its values, as they arrive in row-major order.
class Band {
 public:
  Band(const Preview& preview, const Axis& across, std::span<double> cells)
      : across_(across),
        cells_(cells),
        counts_(preview.histogram.size()),
        pooled_(preview.heat_map.pooled),
        // In units of the largest magnitude, neither a square nor the width of the range can overflow.
        unit_(std::max({std::numeric_limits<double>::min(), -preview.low, preview.high})),
        low_(preview.low / unit_),
        left_in_cell_(across.extent(0)) {
    const double width = preview.high / unit_ - low_;
    bins_per_unit_ = width > 0 ? static_cast<double>(counts_.size()) / width : 0;
  }

  void add(std::span<const double> values) {
    while (!values.empty()) {
      const auto run = values.first(std::min<std::uint64_t>(values.size(), left_in_cell_));
      const double squares = tally(run);
      cells_[column_] += pooled_ || std::isnan(squares) ? squares : run.front();
      values = values.subspan(run.size());
      left_in_cell_ -= run.size();
      if (left_in_cell_ > 0) continue;
      column_ = (column_ + 1) % across_.parts;
      left_in_cell_ = across_.extent(column_);
    }
  }

  /// Turns the sums of squares over `rows` rows into root mean squares.
  void finish(std::uint64_t rows) {
    if (!pooled_) return;
    for (std::size_t column = 0; column < cells_.size(); ++column) {
      cells_[column] = unit_ * std::sqrt(cells_[column] / static_cast<double>(rows * across_.extent(column)));
    }
  }

  const std::vector<std::uint64_t>& counts() const { return counts_; }

 private:
  /// Counts the values, and returns the sum of their squares.
  double tally(std::span<const double> values) {
    const auto last_bin = static_cast<double>(counts_.size()) - 1;
    double squares = 0;
    for (const double value : values) {
      if (!std::isfinite(value) || counts_.empty()) {
        squares = nan;
        continue;
      }
      const double scaled = value / unit_;
      squares += scaled * scaled;
      ++counts_[static_cast<std::size_t>(
          std::min(last_bin, std::max(0.0, (scaled - low_) * bins_per_unit_)))];
    }
    return squares;
  }

  Axis across_;
  std::span<double> cells_;
  std::vector<std::uint64_t> counts_;
  bool pooled_;
  double unit_;
  double low_;
  double bins_per_unit_ = 0;
  std::size_t column_ = 0;
  std::uint64_t left_in_cell_;
};

Preview preview_between(double low, double high, const Tensor& tensor, const Statistics& summary,
                        const PreviewOptions& options, Progress& progress) {
  const Axis down(matrix_rows(tensor.shape), options.cells);
  const Axis across(tensor.element_count() / down.length, options.cells);
  const std::size_t cell_count = down.parts * across.parts;
  const std::size_t bins = std::isnan(low) ? 0 : low == high ? 1 : options.bins;
  Preview result{
      summary,
      std::vector<std::uint64_t>(bins),
      {down.parts, across.parts, cell_count < tensor.element_count(), std::vector<double>(cell_count)},
      low,
      high};

  progress.begin("reading values", tensor.byte_count());
  std::mutex histogram_mutex;
  parallel_for(down.parts, [&](std::size_t row) {
    Band band(result, across, std::span(result.heat_map.cells).subspan(row * across.parts, across.parts));
    const NumberReader reader;
    for_each_block(down.start(row) * across.length, down.extent(row) * across.length, block_elements,
                   [&](std::uint64_t first, std::size_t count) {
                     band.add(reader.read<double>(tensor, first, count));
                     progress.advance(count * size_of(tensor.dtype));
                   });
    band.finish(down.extent(row));
    const std::scoped_lock lock(histogram_mutex);
    for (std::size_t bin = 0; bin < bins; ++bin) result.histogram[bin] += band.counts()[bin];
  });
  return result;
}

}  // namespace

std::vector<std::optional<Preview>> previews(std::span<const Tensor> tensors, const PreviewOptions& options,
                                             Progress& progress) {
  if (options.bins == 0 || options.cells == 0) throw Error("a preview needs at least one bin and one cell");
  std::vector<std::optional<Statistics>> summaries;
  double low = nan;
  double high = nan;
  for (const Tensor& tensor : tensors) {
    const bool is_readable = tensor.storage && tensor.element_count() > 0 && !is_vastly_expanded(tensor);
    const auto& summary = summaries.emplace_back(is_readable ? statistics(tensor, progress) : std::nullopt);
    if (!summary) continue;
    low = std::fmin(low, summary->min);
    high = std::fmax(high, summary->max);
  }
  std::vector<std::optional<Preview>> results(tensors.size());
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    if (summaries[index])
      results[index] = preview_between(low, high, tensors[index], *summaries[index], options, progress);
  }
  return results;
}

std::optional<Preview> preview(const Tensor& tensor, const PreviewOptions& options, Progress& progress) {
  return std::move(previews({&tensor, 1}, options, progress).front());
}

}  // namespace ckpt
