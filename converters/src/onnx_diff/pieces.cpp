#include "onnx_diff/pieces.h"

#include <fmt/format.h>

#include <array>
#include <map>
#include <set>
#include <unordered_map>

#include "layout/recognise.h"
#include "model/storages.h"
#include "model/views.h"
#include "onnx/graph.h"
#include "support/strings.h"

namespace ckpt::onnx {
namespace {

/// With its final dot. PyTorch's older exporter names a node `/encoder/layer.0/dense/MatMul`, where a module
/// with a number for a name repeats that of its parent: `/blocks.0/blocks.0.1/MatMul`.
std::optional<std::string> module_of_node(const Node& node) {
  if (!node.module.empty()) return node.module + '.';
  if (!node.name.starts_with('/')) return std::nullopt;
  const std::vector<std::string_view> scopes = split(node.name, "/");
  std::string module;
  for (std::size_t index = 1; index + 1 < scopes.size(); ++index) {
    const std::string parent = std::string(scopes[index - 1]) + '.';
    module.append(scopes[index].substr(scopes[index].starts_with(parent) ? parent.size() : 0)).append(".");
  }
  return module;
}

/// PyTorch's key for an operator's input. Empty if that is no parameter.
std::string_view key_of_input(std::string_view op_type, std::size_t input) {
  constexpr std::array<std::string_view, 5> keys = {"", "weight", "bias", "running_mean", "running_var"};
  if (op_type == "Gather") return input == 0 ? "weight" : "";
  const bool has_weight = is_one_of(op_type, {"MatMul", "Gemm", "Conv", "ConvTranspose", "PRelu"}) ||
                          op_type.ends_with("Normalization");
  return has_weight && input < (op_type == "BatchNormalization" ? keys.size() : 3) ? keys[input] : "";
}

/// For each of PyTorch's gates, where ONNX keeps it. Empty for an operator that is not recurrent.
Shape gate_order(std::string_view op_type) {
  if (op_type == "LSTM") return {0, 2, 3, 1};
  if (op_type == "GRU") return {1, 0, 2};
  return op_type == "RNN" ? Shape{0} : Shape();
}

class PieceFinder {
 public:
  explicit PieceFinder(const Checkpoint& exported) {
    add_tensors(exported.root, false);
    add_tensors(exported.root["@constants"], true);
  }

  std::vector<Piece> run() && {
    const std::shared_ptr<const Graph> graph = pieces_.empty() ? nullptr : graph_of(pieces_.front().tensor());
    if (!graph) return std::move(pieces_);
    for (const Node& node : *graph) {
      for (const std::string& input : node.inputs) ++uses_[input];
    }
    for (const Node& node : *graph) read_node(node);
    for (const std::size_t whole : taken_apart_) pieces_[whole].is_operand = true;
    return std::move(pieces_);
  }

 private:
  void add_tensors(const Value& parent, bool are_operands) {
    for_each_member(parent, [&](const std::string& name, const Value& value) {
      if (!value.record()) return;
      by_value_.emplace(name, pieces_.size());
      pieces_.push_back({name, *value.record(), are_operands});
    });
  }

  std::optional<std::size_t> piece_at(const Node& node, std::size_t input) const {
    const auto found = input < node.inputs.size() ? by_value_.find(node.inputs[input]) : by_value_.end();
    return found == by_value_.end() ? std::nullopt : std::optional(found->second);
  }

  void read_node(const Node& node) {
    if (node.outputs.empty()) return;
    const std::optional<std::string> module = module_of_node(node);
    if (const Shape gates = gate_order(node.op_type); !gates.empty()) return take_apart(node, module, gates);
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      const std::optional<std::size_t> index = piece_at(node, input);
      if (!index) continue;
      Piece& piece = pieces_[*index];
      if (const std::string_view key = key_of_input(node.op_type, input); module && !key.empty())
        piece.places.push_back(*module + std::string(key));
      if (module && is_one_of(node.op_type, {"Add", "Mul"}))
        piece.likely_places.push_back(*module + (node.op_type == "Add" ? "bias" : "weight"));
      if (node.op_type == "Add" && input < 2 && node.inputs.size() == 2) name_by_bias(node, input);
      if (input == 1) read_factor(node, *index);
      // Equal weights are stored once, and an Identity gives them their other names.
      if (node.op_type == "Identity") {
        piece.places.push_back(node.outputs.front());
        by_value_.emplace(node.outputs.front(), *index);
      }
    }
  }

  void read_factor(const Node& node, std::size_t index) {
    Piece& piece = pieces_[index];
    if (node.op_type == "MatMul") factors_.emplace(node.outputs.front(), index);
    if (node.op_type == "MatMul" || (node.op_type == "Gemm" && !node.transposes_weight)) {
      piece.is_right_factor = true;
    } else if (is_one_of(node.op_type, {"Conv", "ConvTranspose", "Gemm"})) {
      piece.channel_axis = node.op_type == "ConvTranspose" ? 1 : 0;
      piece.bias = piece_at(node, 2);
    }
  }

  /// A linear layer is a MatMul and an Add, whose bias keeps its name. One that several nodes use may be
  /// another layer's.
  void name_by_bias(const Node& add, std::size_t input) {
    const std::string& bias = add.inputs[input];
    const auto factor = factors_.find(add.inputs[1 - input]);
    if (factor == factors_.end() || !bias.ends_with("bias")) return;
    Piece& piece = pieces_[factor->second];
    (uses_[bias] == 1 ? piece.places : piece.likely_places)
        .push_back(bias.substr(0, bias.rfind("bias")) + "weight");
  }

  /// Inputs 1 and 2 are [direction, gates * hidden, width], and input 3 is both biases, end to end.
  void take_apart(const Node& node, const std::optional<std::string>& module, const Shape& gates) {
    const std::size_t layer = layers_[module.value_or("")]++;
    for (std::size_t input = 1; input <= 3; ++input) {
      const std::optional<std::size_t> index = piece_at(node, input);
      if (!index) continue;
      const Piece whole = pieces_[*index];
      const Shape& stacked = whole.tensor().shape;
      const bool is_bias = input == 3;
      const std::int64_t halves = is_bias ? 2 : 1;
      if (stacked.size() != (is_bias ? 2 : 3) || stacked[0] > 2 ||
          stacked[1] % (halves * std::ssize(gates)) != 0 || !taken_apart_.insert(*index).second)
        continue;
      Shape shape(stacked.begin() + 1, stacked.end());
      shape[0] /= halves;
      for (std::int64_t part = 0; part < stacked[0] * halves; ++part) {
        const std::string key = fmt::format("{}_{}_l{}{}", is_bias ? "bias" : "weight",
                                            (is_bias ? part % 2 == 0 : input == 1) ? "ih" : "hh", layer,
                                            part < halves ? "" : "_reverse");
        Piece& piece = pieces_.emplace_back(
            Piece{whole.name + '.' + key, {reordered(whole.tensor(), part, shape, gates)}});
        if (module) piece.places.push_back(*module + key);
      }
    }
  }

  static Tensor reordered(const Tensor& whole, std::int64_t part, const Shape& shape, const Shape& gates) {
    const std::uint64_t gate_bytes = element_count(shape) * size_of(whole.dtype) / gates.size();
    std::vector<StoragePtr> blocks;
    for (const std::int64_t gate : gates)
      blocks.push_back(embedded(whole.storage, (part * gates.size() + gate) * gate_bytes, gate_bytes));
    return make_tensor(whole.dtype, shape, concatenate(std::move(blocks)));
  }

  std::vector<Piece> pieces_;
  // These are by the names of the graph's values.
  std::unordered_map<std::string, std::size_t> by_value_;
  std::unordered_map<std::string, std::size_t> factors_;
  std::unordered_map<std::string, std::size_t> uses_;
  std::map<std::string, std::size_t> layers_;
  std::set<std::size_t> taken_apart_;
};

}  // namespace

std::vector<Piece> pieces_of(const Checkpoint& exported) { return PieceFinder(exported).run(); }

}  // namespace ckpt::onnx
