#include "fairseq/names.h"

#include "model/views.h"
#include "support/strings.h"

namespace ckpt {

std::vector<std::pair<std::string, Tensor>> upgrade_fairseq_weight(std::string name, const Tensor& tensor) {
  if (name.ends_with("embed_positions.weights")) return {};
  // RoBERTa's one stack used to be called its decoder.
  for (const std::string_view old : {"decoder.sentence_encoder.", "decoder.lm_head."}) {
    if (name.starts_with(old)) name.replace(0, 2, "en");
  }
  name = replace_all(name, ".emb_layer_norm.", ".layernorm_embedding.");
  name = replace_all(name, ".layer_norms.0.", ".self_attn_layer_norm.");
  name = replace_all(name, ".layer_norms.1.",
                     name.starts_with("decoder.") ? ".encoder_attn_layer_norm." : ".final_layer_norm.");
  name = replace_all(name, ".layer_norms.2.", ".final_layer_norm.");
  if (name == "decoder.embed_out") name = "decoder.output_projection.weight";
  if (!contains(name, ".in_proj_") || tensor.shape.empty() || tensor.shape[0] % 3 != 0)
    return {{name, tensor}};

  std::vector<std::pair<std::string, Tensor>> thirds;
  const std::int64_t rows = tensor.shape[0] / 3;
  for (const char* projection : {".q_proj.", ".k_proj.", ".v_proj."}) {
    thirds.emplace_back(replace_all(name, ".in_proj_", projection),
                        rows_of(tensor, std::ssize(thirds) * rows, rows));
  }
  return thirds;
}

}  // namespace ckpt
