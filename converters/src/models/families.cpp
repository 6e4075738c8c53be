#include "models/families.h"

#include <algorithm>

namespace ckpt {

std::span<const Family> families() {
  static constexpr auto all = std::to_array<Family>({
      {.model_type = "roberta",
       .title = "Roberta",
       .fairseq_arch = "roberta",
       .structure = Structure::encoder,
       .column = {&Module::roberta},
       .normalizes_embeddings = true},
      {.model_type = "xlm-roberta",
       .title = "XLMRoberta",
       .fairseq_arch = "roberta",
       .structure = Structure::encoder,
       .column = {&Module::roberta},
       .normalizes_embeddings = true},
      {.model_type = "gpt2",
       .title = "GPT2",
       .fairseq_arch = "transformer_lm_gpt",
       .structure = Structure::decoder,
       .column = {&Module::gpt2, true},
       .is_pre_norm = true,
       .activation = "gelu_new"},
      {.model_type = "bart", .title = "Bart", .fairseq_arch = "bart_large", .normalizes_embeddings = true},
      {.model_type = "mbart",
       .title = "MBart",
       .fairseq_arch = "mbart_large",
       .is_pre_norm = true,
       .normalizes_embeddings = true},
      {.model_type = "m2m_100",
       .title = "M2M100",
       .fairseq_arch = "transformer",
       .is_pre_norm = true,
       .positions = Positions::sinusoids,
       .activation = "relu",
       .scales_embeddings = true},
      {.model_type = "marian",
       .title = "Marian",
       .fairseq_arch = "marian",
       .positions = Positions::marian_sinusoids,
       .vocabulary_keys = {"vocab_size", "decoder_vocab_size"}},
      // fairseq's default transformer, in Marian's class with tables of its own sinusoids. FSMT was made for
      // it, but generates wrongly in transformers 5, so that is only read.
      {.model_type = "marian",
       .title = "Marian",
       .fairseq_arch = "transformer",
       .positions = Positions::sinusoids,
       .vocabulary_keys = {"vocab_size", "decoder_vocab_size"}},
      {.model_type = "fsmt",
       .title = "FSMT",
       .fairseq_arch = "transformer",
       .positions = Positions::sinusoids,
       .vocabulary_keys = {"src_vocab_size", "tgt_vocab_size"},
       .activation = "relu",
       .scales_embeddings = true},
  });
  return all;
}

const Family* family_named(std::string_view model_type) {
  const auto found = std::ranges::find(families(), model_type, &Family::model_type);
  return found == families().end() ? nullptr : &*found;
}

}  // namespace ckpt
