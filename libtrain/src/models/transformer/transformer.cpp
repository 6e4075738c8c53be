#include "models/transformer/transformer.h"

#include "ckpt/error.h"
#include "models/transformer/encoder_decoder.h"

namespace ckpt::train {

ModelFactory configure_transformer(const OptionGroup& in) {
  return [options = read_encoder_decoder_options(in)](const ModelContext& context) {
    return std::make_unique<EncoderDecoder>(options, context);
  };
}

ModelFactory configure_marian(const OptionGroup& in) {
  EncoderDecoderOptions options = read_encoder_decoder_options(in);
  options.blocks.is_marian = true;
  return [options](const ModelContext& context) {
    if (options.encoder.width % 2 != 0 || options.decoder.width % 2 != 0)
      throw Error("--arch marian needs an even --encoder-embed-dim and --decoder-embed-dim");
    return std::make_unique<EncoderDecoder>(options, context);
  };
}

}  // namespace ckpt::train
