// Fields are numbered as in onnx.proto: https://github.com/onnx/onnx/blob/main/onnx/onnx.proto

#include "onnx/onnx_file.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <unordered_map>

#include "ckpt/warning.h"
#include "onnx/graph.h"
#include "onnx/tensor_proto.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt::onnx {
namespace {

using protobuf::Field;

enum class ModelField : std::uint64_t {
  ir_version = 1,
  producer_name,
  producer_version,
  graph = 7,
  opset_import,
  metadata_props = 14,
  training_info = 20,
  functions = 25,
};
enum class GraphField : std::uint64_t {
  node = 1,
  initializer = 5,
  input = 11,
  output,
  sparse_initializer = 15
};
enum class NodeField : std::uint64_t {
  input = 1,
  output,
  name,
  op_type,
  attribute,
  domain = 7,
  metadata_props = 9
};
enum class AttributeField : std::uint64_t {
  name = 1,
  integer = 3,
  tensor = 5,
  graph,
  tensors = 10,
  graphs,
  doc_string = 13,
  sparse_tensor = 22,
};
constexpr std::uint64_t function_node = 7;

/// Exporters number their constants, or name them after a node. Another name may be a module's buffer.
bool is_made_up(std::string_view name) {
  return name.empty() || name.find_first_of("/:") != name.npos || (name.back() >= '0' && name.back() <= '9');
}

/// Shapes, axes and indices are operands of the graph, and so is a lone number that a node spells out.
bool is_operand(const Tensor& tensor, std::string_view name, bool is_initializer) {
  const bool is_index = tensor.dtype == DType::int64 || tensor.dtype == DType::boolean;
  if (is_initializer)
    return is_index && is_made_up(name) && tensor.shape.size() <= 1 &&
           tensor.element_count() <= max_dimensions;
  return tensor.element_count() <= (is_floating(tensor.dtype) ? 1 : max_dimensions);
}

/// The scopes are a list in Python's notation, from the model inwards, and the last is the operator's own.
std::string innermost_module(std::string_view scopes) {
  const std::vector<std::string_view> parts = split(scopes, "'");
  return parts.size() < 5 ? "" : std::string(parts[parts.size() - 4]);
}

class ModelReader {
 public:
  explicit ModelReader(const Candidate& candidate)
      : checkpoint_(checkpoint_from(*candidate.file, "onnx")),
        reader_(candidate.file),
        external_(candidate, checkpoint_) {}

  Checkpoint run() && {
    reader_.for_each_field(reader_.whole(), [&](const Field& field) { take_model_field(field); });
    // The operator sets follow the graph, and a model needs one from version 3 on.
    if (!has_graph_ || (opsets_.entries.empty() && summary_["ir_version"].integer() >= 3))
      throw Truncated("truncated or damaged: it ends before its graph and operator sets do",
                      Hint{"copy it again"});
    if (!constants_.entries.empty()) weights_.entries.emplace_back("@constants", std::move(constants_));
    checkpoint_.root = make_ordered_dict(std::move(weights_));
    checkpoint_.source.metadata = Dict{{"onnx", finish_summary()}};
    if (!unread_.empty())
      checkpoint_.source.warnings.push_back(coded("unread", "not read: " + list_some(unread_)));
    return std::move(checkpoint_);
  }

 private:
  void take_model_field(const Field& field) {
    using enum ModelField;
    Dict& summary = *summary_.dict();
    switch (ModelField{field.number}) {
      case ir_version: return summary.set("ir_version", field.value);
      case producer_name: return summary.set("producer_name", reader_.text(field));
      case producer_version: return summary.set("producer_version", reader_.text(field));
      case graph: has_graph_ = true; return read_graph(field, 0);
      case opset_import: return read_opset(field);
      case metadata_props: {
        auto [key, value] = reader_.entry(field);
        properties_.entries.emplace_back(std::move(key), std::move(value));
        return;
      }
      case training_info: unread_.emplace_back("its training graphs"); return;
      case functions:
        return reader_.for_each_field(field, [&](const Field& part) {
          if (part.number == function_node) read_node(part, 0);
        });
      default: return;
    }
  }

  void read_opset(const Field& message) {
    Dict::Entry opset("ai.onnx", 0);
    reader_.for_each_field(message, [&](const Field& field) {
      if (field.number == 1 && field.size > 0) opset.first = reader_.text(field);
      if (field.number == 2) opset.second = field.value;
    });
    opsets_.entries.push_back(std::move(opset));
  }

  void read_graph(const Field& message, std::size_t depth) {
    constexpr std::size_t deepest = 100;
    if (depth > deepest) throw Error("its subgraphs are nested deeper than the limit of 100");
    reader_.for_each_field(message, [&](const Field& field) {
      using enum GraphField;
      switch (GraphField{field.number}) {
        case node: return read_node(field, depth);
        case initializer: return add_tensor(read_tensor(reader_, field, external_), true);
        case input:
        case output: return static_cast<void>(digested(field));
        case sparse_initializer: unread_.emplace_back("a sparse initializer"); return;
        default: return;
      }
    });
  }

  void read_node(const Field& message, std::size_t depth) {
    if (graph_->size() >= max_tensor_names) throw Error("it has more nodes than the limit of 2 million");
    Node node;
    std::vector<Field> attributes;
    reader_.for_each_field(message, [&](const Field& field) {
      using enum NodeField;
      switch (NodeField{field.number}) {
        case input: return node.inputs.push_back(digested(field));
        case output: return node.outputs.push_back(digested(field));
        case name: node.name = reader_.text(field); return;
        case op_type: node.op_type = digested(field); return;
        case attribute: return attributes.push_back(field);
        case domain:
          // Its trees and linear models keep their parameters in lists.
          if (digested(field) == "ai.onnx.ml") unread_.push_back("the attributes of " + node.op_type);
          return;
        case metadata_props:
          if (const auto [key, value] = reader_.entry(field); key == "pkg.torch.onnx.name_scopes")
            node.module = innermost_module(value);
          return;
        default: return;
      }
    });
    for (const Field& attribute : attributes) read_attribute(attribute, node, depth);
    graph_->push_back(std::move(node));
  }

  void read_attribute(const Field& message, Node& node, std::size_t depth) {
    std::string key;
    reader_.for_each_field(message, [&](const Field& field) {
      using enum AttributeField;
      switch (AttributeField{field.number}) {
        case name: key = digested(field); return;
        case tensor:
        case tensors: {
          TensorProto value = read_tensor(reader_, field, external_);
          value.name = node.outputs.empty() ? node.name : node.outputs.front();
          if (node.op_type != "Constant") value.name += '.' + key;
          return add_tensor(std::move(value), false);
        }
        case graph:
        case graphs: return read_graph(field, depth + 1);
        case sparse_tensor: unread_.emplace_back("a sparse constant"); return;
        case doc_string: return;
        case integer: node.transposes_weight |= key == "transB" && field.value != 0; [[fallthrough]];
        default: digested(field);
      }
    });
  }

  void add_tensor(TensorProto tensor, bool is_initializer) {
    if (!tensor.record) return unread_.push_back(tensor.name + " (text, or of an unknown type)");
    check_tensor_names(names_.size() + 1);
    name_bytes_ += tensor.name.size();
    if (name_bytes_ > max_path_bytes) throw Error("its tensor names together pass the limit of 500 MB");
    // The branches of an If may each have a tensor of one name.
    std::string name = tensor.name;
    for (std::uint64_t& uses = names_[tensor.name]; uses++ > 0;) {
      name = fmt::format("{}#{}", tensor.name, uses);
      if (names_.try_emplace(name, 1).second) break;
    }
    Tensor& values = tensor.record->tensor;
    StoragePtr& shared = storages_[values.storage];
    if (!shared) shared = in_graph(values.storage, graph_);
    values.storage = shared;
    Dict& home = tensor.record->encoding.empty() && is_operand(values, tensor.name, is_initializer)
                     ? constants_
                     : weights_;
    home.entries.emplace_back(std::move(name), std::move(*tensor.record));
  }

  /// The bytes of a field that is a part of what the graph computes.
  std::string digested(const Field& field) {
    std::string bytes = reader_.text(field);
    digest_ = XXH3_64bits_withSeed(bytes.data(), bytes.size(), digest_ + field.number);
    return bytes;
  }

  Value finish_summary() {
    std::map<std::string_view, std::uint64_t> counts;
    for (const Node& node : *graph_) ++counts[node.op_type];
    Dict& summary = *summary_.dict();
    summary.set("opsets", std::move(opsets_));
    Dict operators;
    for (const auto& [name, count] : counts) operators.entries.emplace_back(name, count);
    summary.set("operators", std::move(operators));
    // So that diff tells two graphs apart, although it lists no nodes.
    summary.set("graph_hash", fmt::format("{:016x}", digest_));
    if (!properties_.entries.empty()) summary.set("metadata_props", std::move(properties_));
    return summary_;
  }

  Checkpoint checkpoint_;
  protobuf::Reader reader_;
  ExternalData external_;
  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  bool has_graph_ = false;
  std::uint64_t digest_ = 0;
  Dict weights_;
  Dict constants_;
  std::unordered_map<std::string, std::uint64_t> names_ = {{"@constants", 1}};
  std::uint64_t name_bytes_ = 0;
  std::unordered_map<StoragePtr, StoragePtr> storages_;
  Value summary_ = Dict();
  Dict opsets_;
  Dict properties_;
  std::vector<std::string> unread_;
};

}  // namespace
}  // namespace ckpt::onnx

namespace ckpt {

bool is_onnx(const Candidate& candidate) {
  // The version of the format, which is 1 in a SavedModel, and then the tag of one of fields 2 to 8.
  constexpr char newest_likely = 40;
  const std::string& head = candidate.head;
  return head.size() > 3 && head[0] == '\x08' && head[1] >= 2 && head[1] <= newest_likely &&
         contains("\x12\x1a\x22\x28\x32\x3a\x42", head.substr(2, 1));
}

Checkpoint read_onnx(const Candidate& candidate, const ReadOptions&) {
  return onnx::ModelReader(candidate).run();
}

}  // namespace ckpt
