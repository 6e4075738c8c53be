#include "gguf/families.h"

#include <algorithm>

namespace ckpt::gguf {
namespace {

template <typename Item>
std::vector<Item> joined(std::vector<Item> first, const std::vector<Item>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::vector<Family> make_families() {
  using enum Size;
  using Modules = std::vector<Module>;
  using Settings = std::vector<Setting>;
  constexpr Bias never = Bias::never;
  constexpr Bias always = Bias::always;

  const auto attention = [](Bias inputs, Bias output, Change rotated = Change::none) {
    return Modules{{"attn_q", "self_attn.q_proj", queries, hidden, inputs, rotated},
                   {"attn_k", "self_attn.k_proj", keys, hidden, inputs, rotated},
                   {"attn_v", "self_attn.v_proj", keys, hidden, inputs},
                   {"attn_output", "self_attn.o_proj", hidden, queries, output}};
  };
  const auto gated = [](Bias bias) {
    return Modules{{"ffn_gate", "mlp.gate_proj", feed_forward, hidden, bias},
                   {"ffn_up", "mlp.up_proj", feed_forward, hidden, bias},
                   {"ffn_down", "mlp.down_proj", hidden, feed_forward, bias}};
  };
  const auto plus_one = [](Modules norms) {
    for (Module& norm : norms) norm.change = Change::plus_one;
    return norms;
  };
  const Module embedding{"token_embd", "embed_tokens", vocabulary, hidden};
  const Module output{"output", "lm_head", vocabulary, hidden};
  const Module final_norm{"output_norm", "norm", hidden};
  const Modules decoder{embedding, final_norm, output};
  const Modules gemma = joined({embedding}, plus_one({final_norm}));
  const Modules norms{{"attn_norm", "input_layernorm", hidden},
                      {"ffn_norm", "post_attention_layernorm", hidden}};
  const Modules head_norms{{"attn_q_norm", "self_attn.q_norm", head},
                           {"attn_k_norm", "self_attn.k_norm", head}};
  const Modules sandwich_norms{{"attn_norm", "input_layernorm", hidden},
                               {"post_attention_norm", "post_attention_layernorm", hidden},
                               {"ffn_norm", "pre_feedforward_layernorm", hidden},
                               {"post_ffw_norm", "post_feedforward_layernorm", hidden}};
  const Modules unbiased = joined(attention(never, never), gated(never));

  const Settings sizes{{"block_count", "num_hidden_layers"},
                       {"context_length", "max_position_embeddings"},
                       {"embedding_length", "hidden_size"},
                       {"feed_forward_length", "intermediate_size"},
                       {"attention.head_count", "num_attention_heads"}};
  const Settings rotary = joined(sizes, {{"attention.head_count_kv", "num_key_value_heads", false, true},
                                         {"attention.key_length", "head_dim", false, true},
                                         {"attention.layer_norm_rms_epsilon", "rms_norm_eps", true}});
  const Setting window{"attention.sliding_window", "sliding_window"};

  return {
      {.model_type = "llama",
       .architecture = "llama",
       .class_name = "LlamaForCausalLM",
       .prefix = "model.",
       .layers = "layers.",
       .outer_modules = decoder,
       .layer_modules =
           joined(joined(norms, attention(Bias::attention_bias, Bias::attention_bias, Change::interleaved)),
                  gated(Bias::mlp_bias)),
       .settings = rotary,
       .defaults = R"({"max_position_embeddings": 2048, "rms_norm_eps": 1e-6})",
       .fixed = R"({"hidden_act": ["silu"]})",
       .rope_types = "default linear yarn llama3",
       .has_free_head_size = true},
      {.model_type = "mistral",
       .architecture = "llama",
       .class_name = "MistralForCausalLM",
       .prefix = "model.",
       .layers = "layers.",
       .outer_modules = decoder,
       .layer_modules = joined(joined(norms, attention(never, never, Change::interleaved)), gated(never)),
       .settings = rotary,
       .defaults = R"({"max_position_embeddings": 131072, "num_key_value_heads": 8, "rms_norm_eps": 1e-6,
                       "sliding_window": 4096})",
       .fixed = R"({"hidden_act": ["silu"]})",
       .rope_types = "default linear yarn llama3",
       .has_free_head_size = true},
      {.model_type = "qwen2",
       .architecture = "qwen2",
       .class_name = "Qwen2ForCausalLM",
       .prefix = "model.",
       .layers = "layers.",
       .outer_modules = decoder,
       .layer_modules = joined(joined(norms, attention(always, never)), gated(never)),
       .settings = rotary,
       .defaults = R"({"max_position_embeddings": 32768, "rms_norm_eps": 1e-6})",
       .fixed = R"({"hidden_act": ["silu"], "use_sliding_window": [false]})",
       .rope_types = "default linear yarn"},
      {.model_type = "qwen3",
       .architecture = "qwen3",
       .class_name = "Qwen3ForCausalLM",
       .prefix = "model.",
       .layers = "layers.",
       .outer_modules = decoder,
       .layer_modules = joined(joined(norms, head_norms), unbiased),
       .settings = rotary,
       .defaults = R"({"max_position_embeddings": 32768, "head_dim": 128, "rms_norm_eps": 1e-6})",
       .fixed = R"({"hidden_act": ["silu"], "use_sliding_window": [false]})",
       .rope_types = "default linear yarn",
       .has_free_head_size = true},
      {.model_type = "gemma",
       .architecture = "gemma",
       .class_name = "GemmaForCausalLM",
       .prefix = "model.",
       .layers = "layers.",
       .outer_modules = gemma,
       .layer_modules = joined(plus_one(norms), unbiased),
       .settings = rotary,
       .defaults = R"({"max_position_embeddings": 8192, "head_dim": 256, "rms_norm_eps": 1e-6,
                       "tie_word_embeddings": true})",
       // Google's own configs say gelu, and mean its approximation.
       .fixed = R"({"hidden_act": ["gelu_pytorch_tanh", "gelu"], "tie_word_embeddings": [true]})",
       .rope_types = "default",
       .has_free_head_size = true},
      {.model_type = "gemma2",
       .architecture = "gemma2",
       .class_name = "Gemma2ForCausalLM",
       .prefix = "model.",
       .layers = "layers.",
       .outer_modules = gemma,
       .layer_modules = joined(plus_one(sandwich_norms), unbiased),
       .settings = joined(rotary, {window,
                                   {"attn_logit_softcapping", "attn_logit_softcapping", true},
                                   {"final_logit_softcapping", "final_logit_softcapping", true}}),
       .defaults = R"({"max_position_embeddings": 8192, "head_dim": 256, "rms_norm_eps": 1e-6,
                       "tie_word_embeddings": true, "sliding_window": 4096, "query_pre_attn_scalar": 256,
                       "attn_logit_softcapping": 50.0, "final_logit_softcapping": 30.0})",
       .fixed = R"({"hidden_activation": ["gelu_pytorch_tanh"], "tie_word_embeddings": [true]})",
       .rope_types = "default",
       .has_free_head_size = true,
       .window_pattern = 2,
       .layers_of_27b = 46},
      {.model_type = "gemma3_text",
       .architecture = "gemma3",
       .class_name = "Gemma3ForCausalLM",
       .prefix = "model.",
       .layers = "layers.",
       .outer_modules = joined(gemma, {output}),
       .layer_modules = joined(plus_one(joined(sandwich_norms, head_norms)), unbiased),
       .settings =
           joined(rotary, {window, {"final_logit_softcapping", "final_logit_softcapping", true, true}}),
       .defaults = R"({"max_position_embeddings": 131072, "head_dim": 256, "rms_norm_eps": 1e-6,
                       "tie_word_embeddings": true, "sliding_window": 4096, "query_pre_attn_scalar": 256,
                       "rope_theta": 1e6, "rope_local_base_freq": 1e4})",
       .fixed = R"({"hidden_activation": ["gelu_pytorch_tanh"], "attn_logit_softcapping": [null],
                    "sliding_window_pattern": [6]})",
       .rope_types = "default linear",
       .has_free_head_size = true,
       .window_pattern = 6,
       .layers_of_27b = 62},
      {.model_type = "phi3",
       .architecture = "phi3",
       .class_name = "Phi3ForCausalLM",
       .prefix = "model.",
       .layers = "layers.",
       .outer_modules = decoder,
       .layer_modules = joined(norms, {{"attn_qkv", "self_attn.qkv_proj", fused_qkv, hidden},
                                       {"attn_output", "self_attn.o_proj", hidden, queries},
                                       {"ffn_up", "mlp.gate_up_proj", fused_gate_up, hidden},
                                       {"ffn_down", "mlp.down_proj", hidden, feed_forward}}),
       .settings = joined(rotary, {{window.gguf, window.transformers, false, true}}),
       .defaults = R"({"max_position_embeddings": 4096, "original_max_position_embeddings": 4096,
                       "rms_norm_eps": 1e-5, "sliding_window": null, "partial_rotary_factor": 1.0})",
       .fixed = R"({"hidden_act": ["silu"]})",
       .rope_types = "default longrope su"},
      {.model_type = "gpt2",
       .architecture = "gpt2",
       .class_name = "GPT2LMHeadModel",
       .prefix = "transformer.",
       .layers = "h.",
       .outer_modules = {{"token_embd", "wte", vocabulary, hidden},
                         {"position_embd", "wpe", positions, hidden},
                         {"output_norm", "ln_f", hidden, none, always},
                         output},
       .layer_modules = {{"attn_norm", "ln_1", hidden, none, always},
                         {"attn_qkv", "attn.c_attn", fused_qkv, hidden, always, Change::transposed},
                         {"attn_output", "attn.c_proj", hidden, queries, always, Change::transposed},
                         {"ffn_norm", "ln_2", hidden, none, always},
                         {"ffn_up", "mlp.c_fc", feed_forward, hidden, always, Change::transposed},
                         {"ffn_down", "mlp.c_proj", hidden, feed_forward, always, Change::transposed}},
       .settings = {{"block_count", "n_layer"},
                    {"context_length", "n_positions"},
                    {"embedding_length", "n_embd"},
                    {"feed_forward_length", "n_inner", false, true},
                    {"attention.head_count", "n_head"},
                    {"attention.layer_norm_epsilon", "layer_norm_epsilon", true}},
       .defaults = R"({"n_positions": 1024, "layer_norm_epsilon": 1e-5, "tie_word_embeddings": true})",
       .fixed = R"({"activation_function": ["gelu_new", "gelu_pytorch_tanh", "gelu_fast"],
                    "scale_attn_weights": [true], "scale_attn_by_inverse_layer_idx": [false]})"},
      {.model_type = "bert",
       .architecture = "bert",
       .class_name = "BertModel",
       .prefix = "bert.",
       .layers = "encoder.layer.",
       .outer_modules = {{"token_embd", "embeddings.word_embeddings", vocabulary, hidden},
                         {"position_embd", "embeddings.position_embeddings", positions, hidden},
                         {"token_types", "embeddings.token_type_embeddings", token_types, hidden},
                         {"token_embd_norm", "embeddings.LayerNorm", hidden, none, always}},
       .layer_modules = {{"attn_q", "attention.self.query", queries, hidden, always},
                         {"attn_k", "attention.self.key", keys, hidden, always},
                         {"attn_v", "attention.self.value", keys, hidden, always},
                         {"attn_output", "attention.output.dense", hidden, queries, always},
                         {"attn_output_norm", "attention.output.LayerNorm", hidden, none, always},
                         {"ffn_up", "intermediate.dense", feed_forward, hidden, always},
                         {"ffn_down", "output.dense", hidden, feed_forward, always},
                         {"layer_output_norm", "output.LayerNorm", hidden, none, always}},
       .settings = joined(sizes, {{"attention.layer_norm_epsilon", "layer_norm_eps", true}}),
       .defaults = R"({"max_position_embeddings": 512, "layer_norm_eps": 1e-12, "type_vocab_size": 2})",
       .fixed = R"({"hidden_act": ["gelu", "gelu_new", "gelu_pytorch_tanh"],
                    "position_embedding_type": ["absolute"], "is_decoder": [false]})",
       .is_encoder = true},
  };
}

const Family* find_family(std::string_view Family::* column, std::string_view name) {
  const auto found = std::ranges::find(families(), name, column);
  return found == families().end() ? nullptr : &*found;
}

}  // namespace

std::span<const Family> families() {
  static const std::vector<Family> all = make_families();
  return all;
}

const Family* family_of_model_type(std::string_view model_type) {
  return find_family(&Family::model_type, model_type);
}

const Family* family_of_architecture(std::string_view architecture) {
  return find_family(&Family::architecture, architecture);
}

}  // namespace ckpt::gguf
