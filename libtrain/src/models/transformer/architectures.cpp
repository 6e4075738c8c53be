#include "models/transformer/bart.h"
#include "models/transformer/language_model.h"
#include "models/transformer/multilingual.h"
#include "models/transformer/roberta.h"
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

Dict stack(const std::string& side, int layers, int width, int heads) {
  Dict preset;
  preset.set(side + "_layers", layers);
  preset.set(side + "_embed_dim", width);
  preset.set(side + "_ffn_embed_dim", 4 * width);
  preset.set(side + "_attention_heads", heads);
  return preset;
}

Dict with_gelu(Dict preset) {
  return with(std::move(preset), {{"attention_dropout", 0.1}, {"activation_fn", "gelu"}});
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

std::vector<Architecture> multilingual_architectures() {
  return {{"multilingual_transformer", {}},
          {"multilingual_transformer_iwslt_de_en", both_sides(512, 1024, 4)}};
}

std::vector<Architecture> bart_architectures() {
  const auto bart = [](int layers, int width, int heads) {
    return with(stack("encoder", layers, width, heads), {{"decoder_layers", layers},
                                                         {"decoder_attention_heads", heads},
                                                         {"encoder_learned_pos", true},
                                                         {"decoder_learned_pos", true},
                                                         {"share_all_embeddings", true},
                                                         {"no_scale_embedding", true},
                                                         {"layernorm_embedding", true},
                                                         {"activation_fn", "gelu"}});
  };
  const Dict base = bart(6, 768, 12);
  const Dict large = bart(12, 1024, 16);
  // As in fairseq, mBART's recipes ask for their norms before each block themselves.
  const Dict scaled{{"no_scale_embedding", false}};
  return {
      {"bart_base", base},
      {"bart_large", large},
      {"mbart_base", with(base, scaled)},
      {"mbart_large", with(large, scaled)},
      {"mbart_base_wmt20", with(with(base, scaled), {{"layernorm_embedding", false}})},
  };
}

std::vector<Architecture> marian_architectures() { return {{"marian", {{"activation_fn", "swish"}}}}; }

std::vector<Architecture> language_model_architectures() {
  const auto decoder = [](int layers, int width, int heads) {
    return with(stack("decoder", layers, width, heads), {{"decoder_normalize_before", true}});
  };
  const Dict big = decoder(12, 1024, 16);
  const Dict gbw =
      with(big, {{"decoder_embed_dim", 512}, {"attention_dropout", 0.1}, {"no_decoder_final_norm", true}});
  const Dict wiki103 = with(decoder(16, 1024, 8), {{"dropout", 0.3},
                                                   {"attention_dropout", 0.1},
                                                   {"activation_dropout", 0.1},
                                                   {"no_decoder_final_norm", true},
                                                   {"adaptive_input", true},
                                                   {"adaptive_input_cutoff", "20000,60000"},
                                                   {"adaptive_softmax_cutoff", "20000,60000"},
                                                   {"adaptive_softmax_dropout", 0.2},
                                                   {"tie_adaptive_weights", true},
                                                   {"tie_adaptive_proj", true}});
  return {
      // Unlike the others, fairseq leaves this one post-norm, and its embeddings ignore --decoder-embed-dim.
      {"transformer_lm", {{"decoder_input_dim", 512}, {"decoder_output_dim", 512}}},
      {"transformer_lm_big", big},
      {"transformer_lm_gbw", gbw},
      {"transformer_lm_baevski_gbw", gbw},
      {"transformer_lm_wiki103", wiki103},
      {"transformer_lm_baevski_wiki103", wiki103},
      {"transformer_lm_gpt", with_gelu(decoder(12, 768, 12))},
      {"transformer_lm_gpt2_tiny", with(with_gelu(decoder(2, 64, 1)), {{"decoder_ffn_embed_dim", 64}})},
      {"transformer_lm_gpt2_small", with_gelu(decoder(24, 1024, 16))},
      {"transformer_lm_gpt2_medium", with_gelu(decoder(36, 1280, 20))},
      {"transformer_lm_gpt2_big", with_gelu(decoder(48, 1600, 25))},
  };
}

std::vector<Architecture> roberta_architectures() {
  const auto roberta = [](int layers, int width, int heads) {
    return with(with_gelu(stack("encoder", layers, width, heads)),
                {{"encoder_learned_pos", true}, {"layernorm_embedding", true}, {"no_scale_embedding", true}});
  };
  const Dict base = roberta(12, 768, 12);
  return {
      {"roberta", base},
      {"roberta_base", base},
      {"roberta_large", roberta(24, 1024, 16)},
      {"roberta_prenorm", with(base, {{"layernorm_embedding", false}, {"encoder_normalize_before", true}})},
      {"xlm", roberta(16, 1280, 16)},
  };
}

}  // namespace ckpt::train
