#include "onnx/graph.h"

#include "model/origin.h"

namespace ckpt::onnx {
namespace {

class GraphStorage final : public PassThrough {
 public:
  GraphStorage(StoragePtr bytes, std::shared_ptr<const Graph> graph)
      : bytes_(std::move(bytes)), graph_(std::move(graph)) {}

  const std::shared_ptr<const Graph>& graph() const { return graph_; }

  std::uint64_t size() const override { return bytes_->size(); }
  std::uint64_t stored_size() const override { return bytes_->stored_size(); }
  void read(std::uint64_t offset, std::span<std::byte> out) const override { bytes_->read(offset, out); }
  void verify() const override { bytes_->verify(); }
  Origin passed_on() const override { return {bytes_.get()}; }

 private:
  StoragePtr bytes_;
  std::shared_ptr<const Graph> graph_;
};

}  // namespace

StoragePtr in_graph(StoragePtr bytes, std::shared_ptr<const Graph> graph) {
  return std::make_shared<GraphStorage>(std::move(bytes), std::move(graph));
}

std::shared_ptr<const Graph> graph_of(const Tensor& tensor) {
  const auto* storage = dynamic_cast<const GraphStorage*>(tensor.storage.get());
  return storage ? storage->graph() : nullptr;
}

}  // namespace ckpt::onnx
