#include "shards/dtensor.h"

#include <fmt/format.h>

#include <algorithm>

#include "ckpt/text.h"
#include "layout/recognise.h"
#include "model/views.h"
#include "support/strings.h"
#include "torch/dialect.h"

namespace ckpt {
namespace {

/// A subclass is pickled as a call on (rebuild, class, (class, dtype, size, ...), state).
Value argument_of(const Value& call, std::size_t index) {
  return call.object() && index < call.object()->arguments.size() ? call.object()->arguments[index] : Value();
}

std::string class_of_tensor(const Value& value) {
  const Value type = is_tensor(value) ? argument_of(value, 1) : Value();
  return type.global() ? type.global()->name : "";
}

/// A class with slots has a pair of dicts for its state.
Value in_state(const Value& state, std::string_view name) {
  if (!state.sequence()) return state[name];
  return state["0"][name].is_none() ? state["1"][name] : state["0"][name];
}

Value attribute(const Value& instance, std::string_view name) {
  return instance.object() ? in_state(instance.object()->state, name) : Value();
}

/// Older releases keep the ranks as a tensor. Newer ones keep a layout, in which a dimension may have
/// factors.
Shape mesh_shape(const Value& mesh) {
  if (const Value ranks = attribute(mesh, "mesh"); ranks.tensor()) return ranks.tensor()->shape;
  Shape shape;
  const Value lengths = attribute(attribute(mesh, "_layout"), "shape");
  for_each_member(
      lengths.sequence() ? lengths : make_tuple({lengths}), [&](const std::string&, const Value& length) {
        shape.push_back(length.integer() ? *length.integer()
                                         : static_cast<std::int64_t>(element_count(shape_from(length))));
      });
  return shape;
}

struct IndexRun {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

/// Piece `index` of what torch.chunk makes of a run. The last pieces may be short or empty.
IndexRun chunk_of(IndexRun run, std::int64_t pieces, std::int64_t index) {
  const std::int64_t size = run.count / pieces + (run.count % pieces == 0 ? 0 : 1);
  const std::int64_t skipped = size == 0 || index > run.count / size ? run.count : size * index;
  return {run.first + skipped, std::min(size, run.count - skipped)};
}

/// The indices of one dimension that a rank holds, as the mesh's dimensions narrow them in turn.
class Indices {
 public:
  explicit Indices(std::int64_t length) : runs_{{0, length}} {}

  /// Cuts them into `stripes`, and keeps one piece of each. FSDP does so inside tensor parallelism's cuts.
  void keep(std::int64_t stripes, std::int64_t pieces, std::int64_t index) {
    const IndexRun all{0, count()};
    std::vector<IndexRun> kept;
    for (std::int64_t stripe = 0; stripe < stripes; ++stripe) {
      const IndexRun wanted = chunk_of(chunk_of(all, stripes, stripe), pieces, index);
      for (std::int64_t at = 0; const IndexRun& run : runs_) {
        const std::int64_t begin = std::max(wanted.first, at);
        const std::int64_t end = std::min(wanted.first + wanted.count, at + run.count);
        if (begin < end) kept.push_back({run.first + (begin - at), end - begin});
        at += run.count;
      }
    }
    runs_ = std::move(kept);
  }

  std::int64_t count() const {
    std::int64_t total = 0;
    for (const IndexRun& run : runs_) total += run.count;
    return total;
  }
  std::int64_t first() const { return runs_.empty() ? 0 : runs_.front().first; }
  bool has_gaps() const {
    return !runs_.empty() && runs_.back().first + runs_.back().count != first() + count();
  }

 private:
  std::vector<IndexRun> runs_;
};

/// Without a strided placement to spell it out, only the mesh's own order of cuts is known to ckpt.
bool has_other_order(const Value& spec) {
  bool is_other = false;
  for_each_member(attribute(spec, "shard_order"), [&](const std::string&, const Value& entry) {
    is_other = is_other || !std::ranges::is_sorted(shape_from(argument_of(entry, 1)));
  });
  return is_other;
}

std::vector<Indices> indices_of(const Value& spec, const Shape& shape, const std::string& name) {
  const Value mesh = attribute(spec, "mesh");
  const Shape sizes = mesh_shape(mesh);
  const Shape place = shape_from(attribute(mesh, "_coordinate_on_dim"));
  const Value placements = attribute(spec, "placements");
  if (!placements.sequence() || placements.sequence()->items.size() != sizes.size() ||
      place.size() != sizes.size())
    refuse_to_guess(name + " has a device mesh that ckpt cannot read");
  std::vector<Indices> indices(shape.begin(), shape.end());
  bool is_strided = false;
  for (std::size_t level = 0; level < sizes.size(); ++level) {
    const Value& placement = placements.sequence()->items[level];
    const std::string kind(last_part(placement.object() ? placement.object()->type_name() : "", "."));
    if (kind == "Replicate") continue;
    const std::int64_t axis = attribute(placement, "dim").integer().value_or(-1);
    const std::int64_t stripes = attribute(placement, "split_factor").integer().value_or(1);
    const std::int64_t most_stripes = is_strided ? 16 : 1024;
    if (!is_one_of(kind, {"Shard", "_StridedShard"}) || axis < 0 || axis >= std::ssize(shape) ||
        stripes < 1 || stripes > most_stripes || place[level] < 0 || place[level] >= sizes[level])
      refuse_to_guess(fmt::format("{} has a placement, {}, that ckpt cannot undo", name, kind));
    indices[axis].keep(stripes, sizes[level], place[level]);
    is_strided = is_strided || stripes > 1;
  }
  if (std::ranges::any_of(indices, &Indices::has_gaps) || (!is_strided && has_other_order(spec)))
    refuse_to_guess(name + " is sharded in an order that ckpt cannot undo");
  return indices;
}

void add_dtensor(TiledTensor& whole, const Value& state, const std::string& name) {
  const Value spec = in_state(state, "_spec");
  if (attribute(attribute(spec, "mesh"), "_coordinate_on_dim").is_none())
    return;  // the rank is not in its mesh
  Tile tile{.values = tensors_of({in_state(state, "_local_tensor")}, name).front()};
  Shape expected;
  for (const Indices& indices : indices_of(spec, whole.shape, name)) {
    tile.offsets.push_back(indices.first());
    expected.push_back(indices.count());
  }
  // An empty shard may have any shape.
  if (tile.values.shape != expected && tile.values.element_count() + element_count(expected) > 0)
    refuse_to_guess(fmt::format("a rank holds {} of {}, where its placements give {}",
                                format_shape(tile.values.shape), name, format_shape(expected)));
  whole.tiles.push_back(std::move(tile));
}

/// Its state starts with the rank's shards.
void add_sharded_tensor(TiledTensor& whole, const Value& state, const std::string& name) {
  for_each_member(state["0"], [&](const std::string&, const Value& shard) {
    whole.tiles.push_back({shape_from(attribute(attribute(shard, "metadata"), "shard_offsets")),
                           tensors_of({attribute(shard, "tensor")}, name).front()});
  });
}

}  // namespace

bool is_distributed_tensor(const Value& value) {
  return is_one_of(class_of_tensor(value), {"DTensor", "ShardedTensor"});
}

TiledTensor tiles_of(const PerRank& tensors, const std::string& name) {
  TiledTensor whole{.shape = shape_from(argument_of(tensors.front(), 2)["2"])};
  const Value type = argument_of(tensors.front(), 2)["1"];
  const std::optional<DType> dtype = type.global() ? dtype_named(type.global()->name) : std::nullopt;
  if (!dtype) throw Error(name + " has a dtype that ckpt does not know");
  whole.dtype = *dtype;
  element_count(whole.shape);  // refuses a negative length
  for (const Value& tensor : tensors) {
    if (!is_distributed_tensor(tensor) || shape_from(argument_of(tensor, 2)["2"]) != whole.shape)
      throw Error("the ranks give " + name + " different shapes", Hint{"the shards are not of one save"});
    (class_of_tensor(tensor) == "DTensor" ? add_dtensor : add_sharded_tensor)(whole, argument_of(tensor, 3),
                                                                              name);
  }
  return whole;
}

}  // namespace ckpt
