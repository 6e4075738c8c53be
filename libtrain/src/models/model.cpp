#include "models/model.h"

#include "ckpt/error.h"
#include "models/transformer/transformer.h"

namespace ckpt::train {
namespace {

struct Family {
  std::string name;
  std::vector<Architecture> architectures;
  ModelFactory (*configure)(const OptionGroup&);
};

std::vector<Family> families() {
  return {{"transformer", transformer_architectures(), configure_transformer}};
}

}  // namespace

std::unique_ptr<Decoder> Model::start_decoding(const Batch& /*batch*/) const {
  throw Error("this kind of model does not translate");
}

at::Tensor Model::classify(const TokenMatrix& /*tokens*/, Mode /*mode*/) const {
  throw Error("this kind of model has no classification head");
}

ModelFactory configure_model(Options& options) {
  const OptionGroup in(options, "model", "Model");
  std::vector<std::string> names;
  for (const Family& family : families())
    for (const Architecture& architecture : family.architectures) names.push_back(architecture.name);
  const std::string chosen = in.choice("arch|a", "", names, "the model, with defaults for its options");
  in.record("_name", chosen);

  for (const Family& family : families()) {
    const OptionGroup own = in.under("--arch " + family.name + "...");
    const auto architecture = std::ranges::find(family.architectures, chosen, &Architecture::name);
    if (architecture != family.architectures.end()) {
      options.preset(architecture->preset);
      return family.configure(own);
    }
    if (options.is_catalogue()) family.configure(own);
  }
  if (options.is_catalogue()) return {};
  if (options.stored().file.empty()) throw Error("choose a model with --arch, such as --arch transformer");
  throw Error(options.stored().file,
              "it does not say which model it holds; give --arch and its options to train, "
              "and the same settings in --model-overrides to other commands");
}

}  // namespace ckpt::train
