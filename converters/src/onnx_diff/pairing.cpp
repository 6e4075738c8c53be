#include "onnx_diff/pairing.h"

#include <map>
#include <unordered_map>

#include "analysis/digests.h"
#include "diff/matching.h"
#include "kernels/numbers.h"
#include "model/storages.h"
#include "model/views.h"
#include "onnx_diff/batch_norms.h"

namespace ckpt::onnx {
namespace {

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

/// Equal for a weight and its export, if that has the given dtype.
std::uint64_t fingerprint(const Tensor& tensor, DType dtype) {
  return sample_hash(can_encode(tensor.dtype) && can_encode(dtype) ? cast(tensor, dtype) : tensor);
}

/// The name without each of its first few modules, and what that leaves out.
std::vector<std::pair<std::string, std::string>> prefixes_and_rests(const std::string& name) {
  constexpr std::size_t longest_prefix = 3;
  std::vector<std::pair<std::string, std::string>> ways;
  for (std::size_t cut = 0; ways.size() <= longest_prefix;) {
    ways.emplace_back(name.substr(0, cut), name.substr(cut));
    cut = name.find('.', cut) + 1;
    if (cut == 0) break;
  }
  return ways;
}

class Pairer {
 public:
  Pairer(const Inventory& model, const std::vector<Piece>& pieces, bool quick, Progress& progress)
      : pieces_(pieces), quick_(quick), progress_(progress), is_paired_(pieces.size()) {
    for (const NamedTensor& named : model.tensors) {
      if (!named.is_weight() || named.is_for_loader()) continue;
      by_name_.emplace(canonical_name(named.name), weights_.size());
      weights_.push_back({&named});
    }
    find_prefixes();
  }

  Pairing run() && {
    for_each_piece([&](std::size_t piece) { pair_by_name(piece); }, true);
    // Vectors wait, since folding decides whose bias a convolution has.
    for_each_piece([&](std::size_t piece) {
      if (pieces_[piece].tensor().shape.size() > 1) pair_by_place(piece);
    });
    if (!quick_) fold_batch_norms();
    for_each_piece([&](std::size_t piece) { pair_by_place(piece); });
    for_each_piece([&](std::size_t piece) { pair_equal_places(piece); });
    if (!quick_) for_each_piece([&](std::size_t piece) { pair_by_values(piece); });
    pair_tied_names();
    return {std::move(weights_), std::move(is_paired_), std::move(folded_)};
  }

 private:
  template <typename Visit>
  void for_each_piece(Visit visit, bool with_operands = false) {
    for (std::size_t piece = 0; piece < pieces_.size(); ++piece) {
      progress_.advance(0);
      if (pieces_[piece].record.encoding.empty() && (with_operands || !pieces_[piece].is_operand))
        visit(piece);
    }
  }

  /// What was exported may be a wrapper around the model, or a part of it.
  void find_prefixes() {
    std::unordered_map<std::string, std::vector<std::pair<std::string, std::size_t>>> by_rest;
    for (const auto& [name, weight] : by_name_) {
      for (auto& [prefix, rest] : prefixes_and_rests(name))
        by_rest[rest].emplace_back(std::move(prefix), weight);
    }
    std::map<std::pair<std::string, std::string>, std::size_t> votes;
    for (const Piece& piece : pieces_) {
      for (const std::string& name : {piece.name, piece.places.empty() ? "" : piece.places.front()}) {
        for (const auto& [prefix, rest] : prefixes_and_rests(canonical_name(name))) {
          constexpr std::size_t most_namesakes = 8;
          const auto found = by_rest.find(rest);
          if (found == by_rest.end() || found->second.size() > most_namesakes) continue;
          for (const auto& [model_prefix, weight] : found->second) {
            if (weights_[weight].named->tensor().element_count() == piece.tensor().element_count())
              ++votes[{prefix, model_prefix}];
          }
        }
      }
    }
    // Of equals the first wins, which is the shortest.
    const auto best = std::ranges::max_element(votes, {}, [](const auto& entry) { return entry.second; });
    if (best != votes.end()) std::tie(export_prefix_, model_prefix_) = best->first;
  }

  /// Null unless a name of the export is that of a weight that is still open.
  Weight* open_weight(const std::string& exported_name) {
    const std::string name = canonical_name(exported_name);
    auto found = name.starts_with(export_prefix_)
                     ? by_name_.find(model_prefix_ + name.substr(export_prefix_.size()))
                     : by_name_.end();
    if (found == by_name_.end()) found = by_name_.find(name);
    return found != by_name_.end() && weights_[found->second].is_open() ? &weights_[found->second] : nullptr;
  }

  /// The ways to give a piece a weight's shape, the likeliest first.
  static std::vector<Tensor> arrangements(const Piece& piece, const Weight& weight) {
    const Tensor& values = piece.tensor();
    const Shape& shape = weight.named->shape();
    std::vector<Tensor> ways;
    if (piece.is_right_factor && shape.size() == 2 && transposed(values).shape == shape)
      ways.push_back(transposed(values));
    if (squeezed(values.shape) == squeezed(shape))
      ways.push_back(make_tensor(values.dtype, shape, values.storage));
    return ways;
  }

  static bool has_values(const Weight& weight) {
    return weight.named->form != Form::meta && !weight.named->logical;
  }

  bool seem_equal(const Tensor& values, const Weight& weight) const {
    return !quick_ && has_values(weight) &&
           sample_hash(values) == fingerprint(weight.named->tensor(), values.dtype);
  }

  void pair(std::size_t piece, Weight& weight, Tensor values, Evidence evidence) {
    weight = {weight.named, piece, std::move(values), evidence};
    is_paired_[piece] = true;
  }

  void pair_by_name(std::size_t index) {
    const Piece& piece = pieces_[index];
    Weight* weight = open_weight(piece.name);
    if (!weight) return;
    // A weight that keeps its name keeps its axes too, unless its values show otherwise.
    const std::vector<Tensor> ways = arrangements(piece, *weight);
    const bool is_turned = ways.size() == 2 && !seem_equal(ways[1], *weight) && seem_equal(ways[0], *weight);
    pair(index, *weight,
         ways.empty() ? piece.tensor()
         : is_turned  ? ways.front()
                      : ways.back(),
         Evidence::name);
  }

  /// Whatever its values, so that a weight that has changed or is in another's place shows as changed.
  void pair_by_place(std::size_t index) {
    for (const std::string& place : pieces_[index].places) {
      Weight* weight = is_paired_[index] ? nullptr : open_weight(place);
      const std::vector<Tensor> ways = weight ? arrangements(pieces_[index], *weight) : std::vector<Tensor>();
      if (!ways.empty()) pair(index, *weight, ways.front(), Evidence::graph);
    }
  }

  /// Exporters store equal weights once.
  void pair_equal_places(std::size_t index) {
    const Piece& piece = pieces_[index];
    for (const auto* places : {&piece.places, &piece.likely_places}) {
      for (const std::string& place : *places) {
        Weight* weight = open_weight(place);
        const std::vector<Tensor> ways = weight ? arrangements(piece, *weight) : std::vector<Tensor>();
        if (!ways.empty() && seem_equal(ways.front(), *weight))
          pair(index, *weight, ways.front(), Evidence::graph);
      }
    }
  }

  void pair_by_values(std::size_t index) {
    if (is_paired_[index]) return;
    const Piece& piece = pieces_[index];
    std::vector<Tensor> ways = {piece.tensor()};
    if (piece.is_right_factor) ways.push_back(transposed(piece.tensor()));
    for (const Tensor& values : ways) {
      auto& candidates = open_weights_by_values(values.dtype)[{squeezed(values.shape), sample_hash(values)}];
      while (!candidates.empty() && !candidates.back()->is_open()) candidates.pop_back();
      if (candidates.empty()) continue;
      Weight& weight = *candidates.back();
      return pair(index, weight, make_tensor(values.dtype, weight.named->shape(), values_of(values)),
                  Evidence::values);
    }
  }

  using ByValues = std::map<std::pair<Shape, std::uint64_t>, std::vector<Weight*>>;

  /// Each list is from the last weight to the first.
  ByValues& open_weights_by_values(DType dtype) {
    const auto [found, is_new] = by_values_.try_emplace(dtype);
    for (auto weight = weights_.rbegin(); is_new && weight != weights_.rend(); ++weight) {
      const Tensor& tensor = weight->named->tensor();
      if (weight->is_open() && has_values(*weight))
        found->second[{squeezed(tensor.shape), fingerprint(tensor, dtype)}].push_back(&*weight);
    }
    return found->second;
  }

  void pair_tied_names() {
    std::map<ViewKey, const Weight*> paired;
    for (const Weight& weight : weights_) {
      if (weight.piece) paired.emplace(view_key(weight.named->tensor()), &weight);
    }
    for (Weight& weight : weights_) {
      const auto twin = weight.is_open() ? paired.find(view_key(weight.named->tensor())) : paired.end();
      if (twin != paired.end())
        pair(*twin->second->piece, weight, twin->second->exported, twin->second->evidence);
    }
  }

  /// A layer of the model, and the norm that fits it best.
  struct Fold {
    Weight* layer = nullptr;
    BatchNorm* norm = nullptr;
    float epsilon = 0;
    /// Any that fits worse is not the one.
    double error = 0.25;
  };

  void fold_batch_norms() {
    std::vector<const NamedTensor*> open;
    std::multimap<std::size_t, Weight*> by_piece;
    std::multimap<Shape, Weight*> by_shape;
    for (Weight& weight : weights_) {
      if (!has_values(weight) || !can_encode(weight.named->tensor().dtype)) continue;
      if (weight.piece) by_piece.emplace(*weight.piece, &weight);
      if (!weight.is_open()) continue;
      open.push_back(weight.named);
      by_shape.emplace(weight.named->shape(), &weight);
    }
    norms_ = find_batch_norms(open);
    if (norms_.empty()) return;
    for_each_piece([&](std::size_t index) {
      const Piece& piece = pieces_[index];
      const Tensor& values = piece.tensor();
      if (!piece.channel_axis || values.shape.size() < 2 || values.element_count() == 0 ||
          !can_encode(values.dtype))
        return;
      const LayerSample exported(exported_layer(piece));
      Fold best;
      const auto try_layers = [&](const auto& range) {
        for (auto layer = range.first; layer != range.second && budget_ > 0; ++layer, --budget_) {
          const bool is_free = layer->second->is_open() || layer->second->piece == index;
          if (is_free && layer->second->named->shape() == values.shape)
            try_norms(piece, exported, *layer->second, best);
        }
      };
      is_paired_[index] ? try_layers(by_piece.equal_range(index))
                        : try_layers(by_shape.equal_range(values.shape));
      if (best.norm) fold(index, best);
    });
  }

  static bool fits_as_bias(const Piece& piece, const Tensor& bias) {
    return bias.shape == Shape{piece.tensor().shape[*piece.channel_axis]} && can_encode(bias.dtype);
  }

  Weight* own_bias(const Piece& piece, const Weight& layer) {
    const std::string name = canonical_name(layer.named->name);
    const auto found = by_name_.find(name.substr(0, name.rfind('.') + 1) + "bias");
    Weight* bias = found == by_name_.end() ? nullptr : &weights_[found->second];
    return bias && has_values(*bias) && fits_as_bias(piece, bias->named->tensor()) ? bias : nullptr;
  }

  Layer exported_layer(const Piece& piece) const {
    Layer layer{piece.tensor(), std::nullopt, *piece.channel_axis};
    if (piece.bias && fits_as_bias(piece, pieces_[*piece.bias].tensor()))
      layer.bias = pieces_[*piece.bias].tensor();
    return layer;
  }

  Layer model_layer(const Piece& piece, const Weight& weight) {
    Layer layer{weight.named->tensor(), std::nullopt, *piece.channel_axis};
    if (const Weight* bias = own_bias(piece, weight)) layer.bias = bias->named->tensor();
    return layer;
  }

  void try_norms(const Piece& piece, const LayerSample& exported, Weight& layer, Fold& best) {
    const LayerSample& sample =
        samples_.try_emplace({&layer, *piece.channel_axis}, model_layer(piece, layer)).first->second;
    if (const double error = folding_error(sample, nullptr, 0, exported); error < best.error)
      best = {.error = error};
    budget_ -= std::ssize(norms_);
    for (BatchNorm& norm : norms_) {
      if (std::ssize(norm.mean) != piece.tensor().shape[*piece.channel_axis]) continue;
      Fold fit{&layer, &norm, 0, std::numeric_limits<double>::infinity()};
      for (const float epsilon : usual_epsilons) {
        // A rarer one must fit clearly better, since rounding to 16 bits may favour any by chance.
        if (const double error = folding_error(sample, &norm, epsilon, exported); error < fit.error / 2)
          fit = {&layer, &norm, epsilon, error};
      }
      if (fit.error < best.error) best = fit;
    }
  }

  void fold(std::size_t index, const Fold& fold) {
    const Piece& piece = pieces_[index];
    const auto weight_of = [&](const NamedTensor* named) -> Weight& {
      return weights_[by_name_.at(canonical_name(named->name))];
    };
    const auto replace = [](const Weight& weight, Tensor values) {
      Tensor& tensor = weight.named->tensor();
      values.storage =
          stored_as(values.storage, std::min(tensor.byte_count(), tensor.storage->stored_size()));
      tensor = std::move(values);
    };
    for (const NamedTensor* named : fold.norm->tensors) weight_of(named).is_folded_away = true;
    // A layer with no bias of its own leaves the folded one under the norm's name.
    Weight* own = own_bias(piece, *fold.layer);
    Weight& bias = own ? *own : weight_of(fold.norm->tensors.back());
    bias.is_folded_away = false;
    const Layer result =
        folded(model_layer(piece, *fold.layer), *fold.norm, fold.epsilon, exported_layer(piece));
    replace(bias, *result.bias);
    replace(*fold.layer, result.weight);
    if (fold.layer->is_open()) pair(index, *fold.layer, piece.tensor(), Evidence::values);
    if (piece.bias && bias.is_open()) pair(*piece.bias, bias, pieces_[*piece.bias].tensor(), Evidence::graph);
    folded_.push_back(fold.norm->module.substr(0, fold.norm->module.rfind('.')));
    *fold.norm = {};
  }

  const std::vector<Piece>& pieces_;
  bool quick_;
  Progress& progress_;
  std::vector<bool> is_paired_;
  std::vector<Weight> weights_;
  std::map<std::string, std::size_t> by_name_;
  std::string export_prefix_;
  std::string model_prefix_;
  std::map<DType, ByValues> by_values_;
  std::vector<BatchNorm> norms_;
  std::map<std::pair<const Weight*, std::size_t>, LayerSample> samples_;
  std::vector<std::string> folded_;
  /// Of the norms that are tried. Those that it leaves unfolded are reported as unpaired.
  std::int64_t budget_ = 5'000'000;
};

}  // namespace

Pairing pair_up(const Inventory& model, const std::vector<Piece>& pieces, bool quick, Progress& progress) {
  return Pairer(model, pieces, quick, progress).run();
}

}  // namespace ckpt::onnx
