#include "models/transformer/parts.h"

#include "models/transformer/old_weights.h"

namespace ckpt::train {

bool declare_final_norm(const Scope& scope, const StackOptions& stack, bool allowed,
                        const StoredWeights* stored) {
  const bool is_old = stack.pre_norm && stored && predates_final_norm(*stored, stack.side);
  scope.add_marker("version", is_old ? 1 : 3);
  return stack.pre_norm && allowed && !is_old;
}

std::unique_ptr<Linear> resizing(const Scope& scope, std::int64_t inputs, std::int64_t outputs) {
  if (inputs == outputs) return nullptr;
  return std::make_unique<Linear>(scope, inputs, outputs, xavier(inputs, outputs), std::nullopt);
}

const Parameter& declare_projection(const Scope& scope, std::int64_t symbols, std::int64_t width,
                                    const Embedding* shared) {
  const Scope own = scope / "output_projection";
  return shared ? own.tie("weight", shared->table()) : own.add("weight", {symbols, width}, unit_rows(width));
}

void declare_missing_features(const OptionGroup& in, std::initializer_list<std::string> sides) {
  for (const std::string& side : sides) in.unsupported({side + "-layers-to-keep"}, {});
  in.unsupported({"quant-noise-pq"}, 0);
  const OptionGroup training_only = in.inheriting(Inheritance::never);
  training_only.unsupported({"offload-activations"}, false, "use --checkpoint-activations");
  training_only.unsupported({"quant-noise-scalar"}, 0);
  training_only.without_effect({"quant-noise-pq-block-size", "min-params-to-wrap"}, Arity::one);
}

}  // namespace ckpt::train
