#include "distributed/gradient_sum.h"

#include <torch/csrc/autograd/function.h>

#include <functional>
#include <unordered_set>

namespace ckpt::train {
namespace {

using torch::autograd::variable_list;

/// A hook on a tensor would run before its gradient is added. This one runs after, even where a fused
/// operation has added the gradient itself and handed on an undefined one.
class AfterNode : public torch::autograd::FunctionPostHook {
 public:
  explicit AfterNode(std::function<void()> action) : action_(std::move(action)) {}

  variable_list operator()(const variable_list& outputs, const variable_list& /*inputs*/) override {
    action_();
    return outputs;
  }

 private:
  std::function<void()> action_;
};

bool is_recomputation(const torch::autograd::Node& node) { return node.name().ends_with("::Recomputation>"); }

std::int64_t end_of(const Parameter& parameter) { return parameter.offset + parameter.size; }

}  // namespace

GradientSum::GradientSum(const ParameterStore& store, Group& group, std::int64_t bucket_bytes)
    : gradients_(store.gradients()),
      group_(group),
      bucket_elements_(bucket_bytes / gradients_.element_size()),
      unsent_(store.extent()) {
  if (group.size() == 1) return;
  for (const Parameter& parameter : store.parameters()) {
    if (parameter.frozen) continue;
    const std::shared_ptr<Node> accumulator = torch::autograd::impl::grad_accumulator(parameter.value);
    accumulator->add_post_hook(std::make_unique<AfterNode>([this, &parameter] { note_gradient(parameter); }));
    accumulators_.emplace(accumulator, &parameter);
  }
}

void GradientSum::overlap_with(const at::Tensor& loss) {
  if (group_.size() == 1 || !loss.grad_fn()) return;
  std::vector<const Node*> unvisited{loss.grad_fn().get()};
  std::unordered_set<const Node*> seen;
  std::set<std::int64_t> reached;
  while (!unvisited.empty()) {
    const Node* const node = unvisited.back();
    unvisited.pop_back();
    if (is_recomputation(*node)) return;
    for (const torch::autograd::Edge& edge : node->next_edges()) {
      if (!edge.function || !seen.insert(edge.function.get()).second) continue;
      unvisited.push_back(edge.function.get());
      if (const auto found = accumulators_.find(edge.function); found != accumulators_.end())
        reached.insert(end_of(*found->second));
    }
  }
  awaited_ = std::move(reached);
  send_finished_buckets();
}

void GradientSum::note_gradient(const Parameter& parameter) {
  if (end_of(parameter) > unsent_)
    throw std::logic_error(parameter.names.front() + " got a gradient after it was sent to the other ranks");
  if (awaited_.erase(end_of(parameter)) > 0) send_finished_buckets();
}

void GradientSum::send_finished_buckets() {
  const std::int64_t unfinished = awaited_.empty() ? 0 : *awaited_.rbegin();
  while (unsent_ > 0) {
    const std::int64_t first = std::max<std::int64_t>(unsent_ - bucket_elements_, 0);
    if (first < unfinished) return;
    const at::Tensor bucket = gradients_.slice(0, first, unsent_);
    group_.start_sum(divisor() == 1 ? bucket : bucket.div_(divisor()));
    unsent_ = first;
  }
}

void GradientSum::finish() {
  awaited_.clear();
  send_finished_buckets();
  group_.wait();
  unsent_ = gradients_.numel();
}

}  // namespace ckpt::train
