#pragma once

#include <memory>

#include "text/byte_pair_rules.h"
#include "text/subwords.h"

namespace ckpt::train {

/// GPT-2's byte-level BPE. If the vocabulary is numbered like a dictionary, as RoBERTa's is, the pieces are
/// its symbols. Otherwise they are its ids in decimal, as in fairseq.
std::unique_ptr<SubwordModel> make_byte_pair_model(BytePairRules rules);

}  // namespace ckpt::train
