#include "compressed/linear_layers.h"

#include <fmt/format.h>

#include <algorithm>

#include "ckpt/error.h"
#include "layout/conv1d.h"
#include "layout/recognise.h"
#include "support/strings.h"

namespace ckpt::compressed {
namespace {

constexpr std::string_view linear_keys =
    "query key value query_key_value qkv Wqkv q k v o Wo wi Wi wi_0 wi_1 wo fc1 fc2 fc11 fc12 fc_in fc_out "
    "lin1 lin2 c_attn c_fc";

// tests/interop/toolkit/test_quantized_names.py holds both lists against transformers.

/// transformers renames linear layers of theirs that are all quantized unless some are kept.
constexpr std::string_view renamed_types =
    "vit vit_mae vit_msn vivit deit beit ijepa pixio swin segformer audio-spectrogram-transformer altclip "
    "detr conditional_detr deformable_detr rt_detr rt_detr_v2 pp_doclayout_v2 pp_doclayout_v3 maskformer "
    "nomic_bert jina_embeddings_v3 hrm_text deepseek_v4 hy_v3 laguna";

/// Whatever is kept, the linear layers that it builds for these are not those that their names suggest.
constexpr std::string_view rebuilt_types =
    "llama4 llama4_text zamba zamba2 ibert clvp cohere_asr qianfan_ocr pe_audio_video timesfm2_5 d_fine "
    "lw_detr rf_detr";

bool is_listed(std::string_view word, std::string_view words) {
  return std::ranges::count(split(words, " "), word) > 0;
}

/// The type of the model, or of a part such as its encoder. Empty if none is listed.
std::string listed_type(const Value& config, std::string_view types, int depth = 0) {
  std::string found(config["model_type"].text().value_or(""));
  if (is_listed(found, types)) return found;
  found.clear();
  for_each_member(config, [&](const std::string&, const Value& part) {
    if (found.empty() && part.dict() && depth < 3) found = listed_type(part, types, depth + 1);
  });
  return found;
}

}  // namespace

bool is_in_layer(std::string_view name) {
  const std::vector<std::string_view> parts = split(name, ".");
  return parts.size() > 2 && std::any_of(parts.begin() + 1, parts.end() - 1, [](std::string_view part) {
           return parse_integer(part).has_value();
         });
}

bool is_linear_layer(const Value& config, const std::string& module) {
  const std::string_view key = last_part(module, ".");
  const bool is_known = key.ends_with("_proj") || key.ends_with("_lin") || key.starts_with("dense") ||
                        is_listed(key, linear_keys);
  // transformers fuses the experts of a mixture into a tensor that is no layer.
  return is_known && is_in_layer(module) && !contains(module, ".experts.") &&
         !is_conv1d(config, module + ".weight");
}

void refuse_renamed_modules(const Value& config, bool keeps_some) {
  if (const std::string type = listed_type(config, rebuilt_types); !type.empty())
    throw Error(
        fmt::format("transformers builds other layers for {} than its names suggest, and would misread it",
                    type),
        Hint{"quantize it with llm-compressor"});
  if (const std::string type = listed_type(config, renamed_types); keeps_some && !type.empty())
    throw Error(
        fmt::format("transformers renames the layers of {} as it loads them, and would misread those that "
                    "are kept",
                    type),
        Hint{"leave out --keep"});
}

}  // namespace ckpt::compressed
