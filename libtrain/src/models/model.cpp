#include "models/model.h"

#include "ckpt/error.h"

namespace ckpt::train {

Dict with(Dict preset, const Dict& changes) {
  for (const auto& [key, value] : changes.entries) preset.set(*key.text(), value);
  return preset;
}

void Decoder::keep_attention() { throw Error("this kind of model has no attention to align by"); }

std::unique_ptr<Decoder> Model::start_decoding(const Batch& /*batch*/) const {
  throw Error("this kind of model does not generate text");
}

at::Tensor Model::classify(const TokenMatrix& /*tokens*/, Mode /*mode*/) const {
  throw Error("this kind of model has no classification head");
}

}  // namespace ckpt::train
