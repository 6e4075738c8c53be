#pragma once

// The families of models, and what each side calls their tensors. fairseq's layout is the hub: every mapping
// leads to it or from it.

#include <array>
#include <span>
#include <string_view>

namespace ckpt {

class Mapping;

/// One role in a transformer's layer, as each side names it. Neighbours of one name are fused there, in
/// this order. transformers' encoder-decoders kept fairseq's names.
struct Module {
  std::string_view fairseq;
  std::string_view roberta;
  std::string_view gpt2;
  std::string_view ctranslate2;

  /// Only a decoder with an encoder has these.
  constexpr bool reads_encoder() const { return fairseq.starts_with("encoder_attn"); }
};

inline constexpr auto layer_modules = std::to_array<Module>({
    {"self_attn.q_proj", "attention.self.query", "attn.c_attn", "self_attention.linear_0"},
    {"self_attn.k_proj", "attention.self.key", "attn.c_attn", "self_attention.linear_0"},
    {"self_attn.v_proj", "attention.self.value", "attn.c_attn", "self_attention.linear_0"},
    {"self_attn.out_proj", "attention.output.dense", "attn.c_proj", "self_attention.linear_1"},
    {"self_attn_layer_norm", "attention.output.LayerNorm", "ln_1", "self_attention.layer_norm"},
    {"encoder_attn.q_proj", "", "", "attention.linear_0"},
    {"encoder_attn.k_proj", "", "", "attention.linear_1"},
    {"encoder_attn.v_proj", "", "", "attention.linear_1"},
    {"encoder_attn.out_proj", "", "", "attention.linear_2"},
    {"encoder_attn_layer_norm", "", "", "attention.layer_norm"},
    {"fc1", "intermediate.dense", "mlp.c_fc", "ffn.linear_0"},
    {"fc2", "output.dense", "mlp.c_proj", "ffn.linear_1"},
    {"final_layer_norm", "output.LayerNorm", "ln_2", "ffn.layer_norm"},
});

/// How the side that is not fairseq stores a layer.
struct Column {
  std::string_view Module::* names = &Module::fairseq;
  /// Its matrices are [input, output].
  bool is_transposed = false;
};

/// How a model is built, as fairseq's names show it.
enum class Structure { encoder, decoder, encoder_decoder };

enum class Positions { learned, sinusoids, marian_sinusoids };

/// One `model_type` of transformers.
struct Family {
  std::string_view model_type;
  /// What the names of its classes start with.
  std::string_view title;
  std::string_view fairseq_arch;
  Structure structure = Structure::encoder_decoder;
  Column column = {};

  // What its code fixes.
  bool is_pre_norm = false;
  bool normalizes_embeddings = false;
  Positions positions = Positions::learned;
  /// The config's keys for the sizes of the source's and the target's vocabulary.
  std::array<std::string_view, 2> vocabulary_keys = {"vocab_size", "vocab_size"};

  // What its config says by default.
  std::string_view activation = "gelu";
  bool scales_embeddings = false;
};

std::span<const Family> families();
/// The first of that type, or null.
const Family* family_named(std::string_view model_type);

// Each moves the weights and settings of the families of one structure, in the mapping's direction.
void map_encoder(Mapping& mapping, const Family& family);
void map_decoder(Mapping& mapping, const Family& family);
void map_encoder_decoder(Mapping& mapping, const Family& family);

}  // namespace ckpt
