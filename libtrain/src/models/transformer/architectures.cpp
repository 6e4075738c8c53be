#include "models/transformer/transformer.h"

namespace ckpt::train {
namespace {

Dict both_sides(int width, int ffn_width, int heads) {
  Dict preset;
  for (const std::string side : {"encoder", "decoder"}) {
    preset.set(side + "_embed_dim", width);
    preset.set(side + "_ffn_embed_dim", ffn_width);
    preset.set(side + "_attention_heads", heads);
  }
  return preset;
}

Dict with(Dict preset, const Dict& changes) {
  for (const auto& [key, value] : changes.entries) preset.set(*key.text(), value);
  return preset;
}

}  // namespace

std::vector<Architecture> transformer_architectures() {
  const Dict big = with(both_sides(1024, 4096, 16), {{"dropout", 0.3}});
  return {
      {"transformer", {}},
      {"transformer_wmt_en_de", {}},
      {"transformer_iwslt_de_en", both_sides(512, 1024, 4)},
      {"transformer_vaswani_wmt_en_de_big", big},
      {"transformer_vaswani_wmt_en_fr_big", with(big, {{"dropout", 0.1}})},
      {"transformer_wmt_en_de_big", with(big, {{"attention_dropout", 0.1}})},
      {"transformer_wmt_en_de_big_t2t", with(big, {{"attention_dropout", 0.1},
                                                   {"activation_dropout", 0.1},
                                                   {"encoder_normalize_before", true},
                                                   {"decoder_normalize_before", true}})},
      {"transformer_tiny",
       {{"encoder_embed_dim", 64},
        {"encoder_ffn_embed_dim", 64},
        {"encoder_layers", 2},
        {"encoder_attention_heads", 2},
        {"decoder_layers", 2},
        {"decoder_attention_heads", 2}}},
  };
}

}  // namespace ckpt::train
