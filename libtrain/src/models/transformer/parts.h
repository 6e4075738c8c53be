#pragma once

// What the encoder-decoder, the language model and RoBERTa declare in the same way.

#include <memory>
#include <string>

#include "checkpoints/saved_run.h"
#include "models/transformer/options.h"

namespace ckpt::train {

/// Whether a stack ends in a norm. fairseq reads that from its `version`, which this declares.
bool declare_final_norm(const Scope& scope, const StackOptions& stack, bool allowed,
                        const StoredWeights* stored);

/// A projection from one width to another, or null if they are the same.
std::unique_ptr<Linear> resizing(const Scope& scope, std::int64_t inputs, std::int64_t outputs);

/// A decoder's projection to the vocabulary: the table of `shared`, if that is not null.
const Parameter& declare_projection(const Scope& scope, std::int64_t symbols, std::int64_t width,
                                    const Embedding* shared);

/// The special tokens that a model from Hugging Face never had, and so must not predict. It may always end.
Tokens absent_specials(const OptionGroup& in);

/// BERT's initialisation, for what has been declared so far.
void start_as_bert(ParameterStore& store);

/// Keeps the layers below `prefix` that --SIDE-layers-to-keep names, and numbers them afresh.
void prune_layers(StoredWeights& weights, const std::string& prefix, const StackOptions& stack);

}  // namespace ckpt::train
