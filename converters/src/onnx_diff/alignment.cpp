#include "onnx_diff/alignment.h"

#include <fmt/format.h>

#include <map>

#include "analysis/digests.h"
#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "model/graph.h"
#include "model/storages.h"
#include "model/views.h"
#include "onnx_diff/pairing.h"
#include "support/strings.h"

namespace ckpt {
namespace {

using onnx::Pairing;
using onnx::Piece;
using onnx::Weight;

/// Inference has no use for a batch norm's count, so no export has it.
bool is_left_behind(const Weight& weight) {
  return weight.is_folded_away || (weight.is_open() && weight.named->name.ends_with("num_batches_tracked"));
}

void remove_left_behind(const Value& root, const Pairing& pairing) {
  std::unordered_set<const void*> gone;
  for (const Weight& weight : pairing.weights) {
    if (is_left_behind(weight)) gone.insert(weight.named->value.identity());
  }
  for_each_container(root, [&](const Value& container) {
    if (Dict* fields = container.fields())
      std::erase_if(fields->entries,
                    [&](const Dict::Entry& entry) { return gone.contains(entry.second.identity()); });
  });
}

/// A piece that stands for several weights is tied only where they are.
Dict paired_weights(const Pairing& pairing) {
  Dict weights;
  std::map<std::size_t, std::map<ViewKey, Tensor>> uses;
  for (const Weight& weight : pairing.weights) {
    if (!weight.piece) continue;
    std::map<ViewKey, Tensor>& views = uses[*weight.piece];
    const auto [view, is_new] = views.try_emplace(view_key(weight.named->tensor()), weight.exported);
    if (is_new && views.size() > 1) view->second.storage = stored_as(view->second.storage, 0);
    weights.entries.emplace_back(weight.named->name, view->second);
  }
  return weights;
}

/// A lone number, or one that is repeated, as in a recurrent layer's first state.
bool is_literal(const Piece& piece, bool quick, Progress& progress) {
  return piece.is_operand || piece.tensor().element_count() <= 1 ||
         (!quick && is_constant(piece.tensor(), progress));
}

/// What an export says of itself is no setting of the model, and neither is a container's.
void keep_only_configs(Source& first, Source& second) {
  const bool has_both = first.metadata["config"].dict() && second.metadata["config"].dict();
  for (Source* source : {&first, &second})
    source->metadata = has_both ? Dict{{"config", source->metadata["config"]}} : Dict();
}

std::string describe_pairs(const Pairing& pairing) {
  const auto count = [&](onnx::Evidence evidence) {
    return std::ranges::count_if(pairing.weights,
                                 [&](const Weight& w) { return w.piece && w.evidence == evidence; });
  };
  using enum onnx::Evidence;
  return fmt::format(
      "its weights are compared under the other's names and axes, and its graph is not; {} are paired by "
      "name, {} by their place in the graph and {} by their values",
      count(name), count(graph), count(values));
}

}  // namespace

std::vector<std::string> align_export(Checkpoint& exported, Checkpoint& model, bool quick,
                                      Progress& progress) {
  model = clone(model);
  const Inventory inventory = take_inventory(model);
  const std::vector<Piece> pieces = onnx::pieces_of(exported);
  const Pairing pairing =
      blaming(exported.source.path, [&] { return pair_up(inventory, pieces, quick, progress); });

  Dict weights = paired_weights(pairing);
  std::vector<std::string> only_exported;
  bool has_codes = false;
  for (std::size_t index = 0; index < pieces.size(); ++index) {
    const Piece& piece = pieces[index];
    if (pairing.is_piece_paired[index] || is_literal(piece, quick, progress)) continue;
    weights.entries.emplace_back(piece.name, piece.record);
    only_exported.push_back(piece.name);
    has_codes |= size_of(piece.tensor().dtype) == 1 && piece.tensor().dtype != DType::boolean;
  }
  std::vector<std::string> only_in_model;
  for (const Weight& weight : pairing.weights) {
    if (weight.is_open() && !is_left_behind(weight)) only_in_model.push_back(weight.named->name);
  }
  exported.root = make_ordered_dict(std::move(weights));
  remove_left_behind(model.root, pairing);
  keep_only_configs(exported.source, model.source);

  std::vector<std::string> notes;
  const auto note = [&](const Checkpoint& side, const std::string& sentence) {
    notes.push_back(coded("comparison", side.source.path.string() + ": " + sentence));
  };
  note(exported, describe_pairs(pairing));
  if (!pairing.folded_norms.empty())
    note(model, "these batch norms are folded into their layers, as in the export: " +
                    list_some(pairing.folded_norms));
  if (!only_exported.empty()) {
    note(exported,
         fmt::format("nothing shows which weights these were{}: {}",
                     has_codes ? ", and quantized ones are not decoded" : "", list_some(only_exported)));
  }
  if (!only_in_model.empty())
    note(model, "these are not in the export, or are there in another form: " + list_some(only_in_model));
  return notes;
}

}  // namespace ckpt
