#pragma once

// How a model searches by default: transformers' generation_config.json, and the setting
// `generation_defaults`.

#include "models/mapping.h"
#include "models/model_text.h"

namespace ckpt {

/// `config` is a folder's generation_config.json, or else its config.json, where old releases kept these.
void generation_to_fairseq(Mapping& mapping, const Family& family, const Value& config);

/// The contents of generation_config.json, with which transformers searches as ckpt would. It also gives the
/// new config.json its special tokens.
Dict generation_from_fairseq(Mapping& mapping, const Family& family, const Framing& framing);

}  // namespace ckpt
