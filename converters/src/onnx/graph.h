#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ckpt/tensor.h"

namespace ckpt::onnx {

/// What tells of the use of a weight.
struct Node {
  std::string op_type;
  std::string name;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// The path of the module that it came from, where PyTorch's newer exporter has recorded that.
  std::string module;
  /// Gemm's `transB`.
  bool transposes_weight = false;
};

/// The nodes of a model, of its subgraphs and of its functions.
using Graph = std::vector<Node>;

/// The same bytes, from which graph_of() finds the graph that uses them.
StoragePtr in_graph(StoragePtr bytes, std::shared_ptr<const Graph> graph);
/// Null for a tensor from anywhere else.
std::shared_ptr<const Graph> graph_of(const Tensor& tensor);

}  // namespace ckpt::onnx
