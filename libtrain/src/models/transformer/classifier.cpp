#include "models/transformer/classifier.h"

#include <ATen/ops/empty.h>

#include <set>

#include "checkpoints/tensors.h"
#include "ckpt/error.h"
#include "ckpt/text.h"
#include "host/messages.h"

namespace ckpt::train {
namespace {

constexpr std::string_view heads_prefix = "classification_heads.";

}  // namespace

ClassifierOptions read_classifier_options(const OptionGroup& in) {
  ClassifierOptions options{in};
  in.unsupported({"spectral-norm-classification-head"}, false);
  in.inheriting(Inheritance::never).unsupported({"load-checkpoint-heads"}, false);
  return options;
}

Classifier::Classifier(ParameterStore& store, ClassifierOptions options, std::int64_t width,
                       const ModelContext& context)
    : store_(store), options_(std::move(options)), will_train_(context.will_train) {
  const Labels labels = context.task.labels();
  options_.in.options().report_idle(labels.count == 0, "without labels",
                                    {"pooler-activation-fn", "pooler-dropout"});
  if (labels.count == 0) return;
  name_ = labels.head;
  outputs_ = context.task.goal() == Goal::ranking ? 1 : labels.count;
  const Scope scope = Scope(store) / "classification_heads" / name_;
  head_.emplace(Head{{scope / "dense", width, width}, {scope / "out_proj", width, outputs_}});
}

at::Tensor Classifier::operator()(const at::Tensor& summaries, Mode mode) const {
  if (!head_) throw Error("this model has no classification head");
  const double probability = in_mode(options_.dropout, mode);
  return head_->output(
      head_->dense(dropout(summaries, probability, mode), {options_.activation, probability}));
}

void Classifier::upgrade(StoredWeights& weights) const {
  const auto stored = weights.tensors.find(prefix() + "out_proj.weight");
  const bool is_stored = stored != weights.tensors.end() && !stored->second.shape.empty();
  if (head_ && !(is_stored && stored->second.shape[0] == outputs_)) {
    const std::string fault = is_stored
                                  ? fmt::format("its head {} has {}, where the task needs {}", name_,
                                                format_count(stored->second.shape[0], "output"), outputs_)
                                  : fmt::format("it has no head called {}", name_);
    if (!will_train_) throw Error(weights.file, fault, Hint{"finetune it on this task first"});
    note("{}: {}, so a new one starts from random weights", weights.file.string(), fault);
    draw_head(weights);
  }
  drop_other_heads(weights);
}

std::string Classifier::prefix() const { return fmt::format("{}{}.", heads_prefix, name_); }

void Classifier::drop_other_heads(StoredWeights& weights) const {
  std::set<std::string> dropped;
  std::erase_if(weights.tensors, [&](const auto& entry) {
    const std::string& name = entry.first;
    if (!name.starts_with(heads_prefix) || name.starts_with(prefix())) return false;
    dropped.insert(
        name.substr(heads_prefix.size(), name.find('.', heads_prefix.size()) - heads_prefix.size()));
    return true;
  });
  for (const std::string& name : dropped)
    if (will_train_)
      note("{}: its head {} is left out, as the task has no use for it", weights.file.string(),
           printable(name));
}

void Classifier::draw_head(StoredWeights& weights) const {
  for (const Parameter& parameter : store_.parameters()) {
    if (!parameter.names.front().starts_with(prefix())) continue;
    const at::Tensor values = at::empty(parameter.shape, at::kFloat);
    parameter.init.fill(values);
    weights.tensors[parameter.names.front()] = stored_form(values);
  }
}

}  // namespace ckpt::train
