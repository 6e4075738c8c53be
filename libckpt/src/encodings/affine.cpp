#include "encodings/affine.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "ckpt/text.h"
#include "encodings/unpack.h"
#include "model/generated.h"
#include "model/views.h"
#include "support/limits.h"

namespace ckpt {
namespace {

std::uint64_t blocks_across(const Tiling& tiling) { return divide_up(tiling.columns, tiling.block_columns); }

/// The index of the first scale of a row, which is counted through all the matrices.
std::uint64_t first_scale_of(const Tiling& tiling, std::uint64_t row) {
  return (row / tiling.rows * divide_up(tiling.rows, tiling.block_rows) +
          row % tiling.rows / tiling.block_rows) *
         blocks_across(tiling);
}

std::vector<std::uint32_t> read_groups(const Affine& affine) {
  std::vector<std::uint32_t> groups;
  if (!affine.groups) return groups;
  const auto count = static_cast<float>(blocks_across(affine.tiling));
  for (const float group : read_floats(*affine.groups, 0, affine.tiling.columns)) {
    if (!(group >= 0 && group < count))
      throw Error(fmt::format("its g_idx names group {} of {}", group, count));
    groups.push_back(static_cast<std::uint32_t>(group));
  }
  return groups;
}

void fill_affine(const Affine& affine, std::uint64_t first, std::span<float> values) {
  const Tiling& tiling = affine.tiling;
  const std::uint64_t begin = first_scale_of(tiling, first / tiling.columns);
  const std::uint64_t end =
      first_scale_of(tiling, (first + values.size() - 1) / tiling.columns) + blocks_across(tiling);
  const std::vector<float> scales = read_floats(affine.scales, begin, end - begin);
  std::vector<float> zeros =
      affine.zeros ? read_floats(*affine.zeros, begin, end - begin) : std::vector<float>(end - begin);
  for (float& zero : zeros) zero += affine.zero_offset;
  const std::vector<std::uint32_t> groups = read_groups(affine);

  read_floats(affine.codes, first, values);
  for (std::uint64_t row = first / tiling.columns, column = first % tiling.columns; !values.empty();
       ++row, column = 0) {
    const std::span<float> line =
        values.first(std::min<std::uint64_t>(values.size(), tiling.columns - column));
    const std::uint64_t row_start = first_scale_of(tiling, row) - begin;
    for (std::size_t at = 0; at < line.size();) {
      const std::uint64_t block =
          row_start + (groups.empty() ? column / tiling.block_columns : groups[column]);
      const std::size_t run =
          groups.empty() ? std::min(line.size() - at, tiling.block_columns - column % tiling.block_columns)
                         : 1;
      const float zero = zeros[block];
      const float scale = scales[block];
      for (float& value : line.subspan(at, run)) value = (value - zero) * scale;
      at += run;
      column += run;
    }
    values = values.subspan(line.size());
  }
}

/// Each `[rows, columns]` that the settings give a block.
std::vector<Value> declared_blocks(const Value& settings) {
  std::vector<Value> blocks = {settings["weight_block_size"]};
  if (const Dict* groups = settings["config_groups"].dict()) {
    for (const auto& [name, group] : groups->entries) blocks.push_back(group.at("weights/block_structure"));
  }
  return blocks;
}

}  // namespace

Tensor Affine::values() const {
  const std::uint64_t count = codes.element_count();
  if (count == 0 || std::min({tiling.rows, tiling.columns, tiling.block_rows, tiling.block_columns}) < 1)
    throw Error("it has no values, or blocks of none");
  const std::uint64_t needed = first_scale_of(tiling, (count - 1) / tiling.columns) + blocks_across(tiling);
  std::vector<Tensor> inputs = {codes};
  const auto add_input = [&](const Tensor& part, std::uint64_t size, const char* what) {
    if (part.element_count() != size)
      throw Error(fmt::format("it has {} {} where {} are needed", part.element_count(), what, size));
    inputs.push_back(part);
  };
  add_input(scales, needed, "scales");
  if (zeros) add_input(*zeros, needed, "zero points");
  if (groups) add_input(*groups, tiling.columns, "group indices");

  Affine checked = *this;
  std::uint64_t column = 0;
  const auto is_in_order = [&](std::uint32_t group) { return group == column++ / tiling.block_columns; };
  if (std::ranges::all_of(read_groups(*this), is_in_order)) checked.groups.reset();
  return generated(codes.shape, std::move(inputs), [checked](std::uint64_t first, std::span<float> out) {
    fill_affine(checked, first, out);
  });
}

Tiling tiling_of(const Shape& shape, const Shape& scales, const Value& settings) {
  const auto count = static_cast<std::int64_t>(element_count(shape));
  const auto scale_count = static_cast<std::int64_t>(element_count(scales));
  if (count > 0 && scale_count == 1) return runs_of(count);
  const bool has_matrices = count > 0 && scale_count > 0 && shape.size() >= 2;
  if (has_matrices && scales.front() == shape.front() && scale_count == shape.front())
    return runs_of(count / scale_count);
  if (has_matrices && scales.size() == shape.size() &&
      std::equal(shape.begin(), shape.end() - 2, scales.begin())) {
    const std::int64_t rows = shape.end()[-2];
    const std::int64_t columns = shape.back();
    const std::int64_t down = scales.end()[-2];
    const std::int64_t across = scales.back();
    for (const Value& block : declared_blocks(settings)) {
      const Tiling tiling{rows, columns, block["0"].integer().value_or(0), block["1"].integer().value_or(0)};
      if (tiling.block_rows > 0 && tiling.block_columns > 0 && divide_up(rows, tiling.block_rows) == down &&
          divide_up(columns, tiling.block_columns) == across)
        return tiling;
    }
    // Two scales for 192 rows may be blocks of 96 or of 128, so other blocks need their settings.
    const Tiling even{rows, columns, rows / down, columns / across};
    const bool is_plain = down == rows || (down == 1 && across == columns) ||
                          (even.block_rows == even.block_columns &&
                           std::has_single_bit(static_cast<std::uint64_t>(even.block_rows)));
    if (rows % down == 0 && columns % across == 0 && is_plain) return even;
  }
  throw Error(fmt::format("nothing says how scales of shape {} cover its {}", format_shape(scales),
                          format_shape(shape)));
}

}  // namespace ckpt
