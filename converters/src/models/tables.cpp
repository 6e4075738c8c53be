#include "models/tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "diff/comparison.h"
#include "model/storages.h"
#include "model/views.h"
#include "support/bytes.h"
#include "surgery/rows.h"

namespace ckpt {
namespace {

class RowStorage final : public Storage {
 public:
  RowStorage(const Tensor& matrix, std::uint64_t row_bytes, RowFunction function)
      : matrix_(cast(matrix, DType::float32)), row_bytes_(row_bytes), function_(std::move(function)) {}

  std::uint64_t size() const override { return static_cast<std::uint64_t>(matrix_.shape[0]) * row_bytes_; }
  void verify() const override { matrix_.storage->verify(); }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    std::vector<float> row(static_cast<std::size_t>(matrix_.shape[1]));
    std::vector<std::byte> result(row_bytes_);
    while (!out.empty()) {
      matrix_.read(offset / row_bytes_ * row.size(), as_writable_bytes(std::span(row)));
      function_(row, result);
      const std::size_t count = std::min(out.size(), row_bytes_ - offset % row_bytes_);
      std::memcpy(out.data(), &result[offset % row_bytes_], count);
      out = out.subspan(count);
      offset += count;
    }
  }

 private:
  Tensor matrix_;
  std::uint64_t row_bytes_;
  RowFunction function_;
};

}  // namespace

Tensor filled(float value, DType dtype, const Shape& shape) {
  std::string bytes;
  append(bytes, value);
  return cast(contiguous({DType::float32, shape, Shape(shape.size()), 0, make_storage(bytes)}), dtype);
}

Tensor contiguous(const Tensor& tensor) { return make_tensor(tensor.dtype, tensor.shape, values_of(tensor)); }

Tensor stacked(const std::vector<Tensor>& tensors) {
  const Tensor& first = tensors.front();
  if (tensors.size() == 1) return first;
  Shape shape = first.shape;
  shape[0] = 0;
  std::vector<StoragePtr> parts;
  for (const Tensor& tensor : tensors) {
    if (!std::ranges::equal(std::span(tensor.shape).subspan(1), std::span(shape).subspan(1)))
      throw Error(fmt::format("weights that belong together have the shapes {} and {}",
                              format_shape(first.shape), format_shape(tensor.shape)));
    shape[0] += tensor.shape[0];
    parts.push_back(values_of(cast(tensor, first.dtype)));
  }
  return make_tensor(first.dtype, std::move(shape), concatenate(std::move(parts)));
}

Tensor map_rows(const Tensor& matrix, DType dtype, Shape shape, RowFunction function) {
  const std::uint64_t row_bytes = element_count(Shape(shape.begin() + 1, shape.end())) * size_of(dtype);
  return make_tensor(dtype, std::move(shape),
                     std::make_shared<RowStorage>(matrix, row_bytes, std::move(function)));
}

std::vector<float> read_floats(const Tensor& tensor) {
  check_expansion(tensor);
  std::vector<float> values(tensor.element_count());
  cast(tensor, DType::float32).read(0, as_writable_bytes(std::span(values)));
  return values;
}

bool same_values(const Tensor& left, const Tensor& right) {
  if (view_key(left) == view_key(right)) return true;
  const TensorPair pair{&left, &right, false};
  return left.shape == right.shape &&
         compare({&pair, 1}, std::nullopt, Progress::unwatched()).front().equal == true;
}

Tensor sinusoids(Positions kind, std::int64_t positions, std::int64_t width, DType dtype) {
  constexpr std::int64_t most_values = std::int64_t{1} << 28;
  if (positions < 1 || positions > most_values / width)
    throw Error(fmt::format("it claims {} positions, of which no table can be made", positions));
  const bool is_marian = kind == Positions::marian_sinusoids;
  const std::int64_t half = width / 2;
  const double decay =
      std::log(10000.0) / static_cast<double>(std::max<std::int64_t>(is_marian ? half : half - 1, 1));

  // All the sines, then all the cosines.
  std::string bytes;
  for (std::int64_t position = 0; position < positions; ++position) {
    const auto time = static_cast<double>(position + (is_marian ? 0 : reserved_positions));
    for (std::int64_t column = 0; column < 2 * half; ++column) {
      const double angle = time * std::exp(-decay * static_cast<double>(column % half));
      append(bytes, static_cast<float>(column < half ? std::sin(angle) : std::cos(angle)));
    }
    if (width % 2 != 0) append(bytes, 0.0F);
  }
  return cast(make_tensor(DType::float32, {positions, width}, make_storage(std::move(bytes))), dtype);
}

Tensor with_reserved_rows(const Tensor& positions) {
  return stacked({filled(0, positions.dtype, {reserved_positions, positions.shape[1]}), positions});
}

Tensor take_positions(Mapping& mapping, const std::string& prefix, std::string_view limit,
                      const Tensor& embedding) {
  if (const std::string name = prefix + "embed_positions.weight";
      mapping.size_of(name, 0) > reserved_positions) {
    const Tensor table = mapping.take_matrix(name);
    return rows_of(table, reserved_positions, table.shape[0] - reserved_positions);
  }
  const std::int64_t positions = mapping.settings[limit].integer().value_or(
      mapping.settings["tokens_per_sample"].integer().value_or(1024));
  const std::int64_t width = std::max<std::int64_t>(mapping.size_of(prefix + "layers.0.fc1.weight", 1), 1);
  const bool is_marian = mapping.settings["arch"].text() == "marian";
  const Tensor table = sinusoids(is_marian ? Positions::marian_sinusoids : Positions::sinusoids, positions,
                                 width, embedding.dtype);
  return mapping.is_on("no_token_positional_embeddings") ? filled(0, table.dtype, table.shape) : table;
}

Tensor renumbered(const Tensor& table, const SpecialIds& specials, Direction direction) {
  if (specials == fairseq_special_ids) return table;
  const std::int64_t added = std::ranges::count(specials, Vocabulary::absent);
  const std::int64_t symbols = table.shape[0] - (direction == Direction::to_fairseq ? 0 : added);

  // For each of fairseq's rows, the one that transformers has.
  std::vector<std::int64_t> rows;
  for (const std::int32_t id : specials) {
    if (id >= symbols || id < Vocabulary::absent || (id >= 0 && std::ranges::count(specials, id) > 1))
      throw Error(fmt::format("the id {} of a special token does not fit its {} symbols", id, symbols));
    rows.push_back(id == Vocabulary::absent ? new_row : id);
  }
  for (std::int64_t id = 0; id < symbols; ++id)
    if (std::ranges::count(specials, id) == 0) rows.push_back(id);
  if (direction == Direction::to_fairseq)
    return select_rows(table, rows, Filler::mean, Progress::unwatched());

  std::vector<std::int64_t> inverse(static_cast<std::size_t>(std::max<std::int64_t>(symbols, 0)));
  for (std::int64_t row = 0; const std::int64_t id : rows) {
    if (id != new_row) inverse[static_cast<std::size_t>(id)] = row;
    ++row;
  }
  return select_rows(table, inverse, Filler::zero, Progress::unwatched());
}

}  // namespace ckpt
