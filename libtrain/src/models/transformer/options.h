#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "nn/layers.h"
#include "nn/recompute.h"
#include "options/option_group.h"

namespace ckpt::train {

/// Reads --SIDE-layers-to-keep: rising numbers of a checkpoint's layers, or none for all of them.
std::vector<std::int64_t> read_kept_layers(const OptionGroup& in, const std::string& side);
/// Reads --SIDE-layers, which the number of `kept` layers overrules.
std::int64_t read_layer_count(const OptionGroup& in, const std::string& side,
                              const std::vector<std::int64_t>& kept);

/// The options that an encoder and a decoder each have.
struct StackOptions {
  OptionGroup in;
  /// `encoder` or `decoder`.
  std::string side;
  std::int64_t default_width = 512;
  std::int64_t default_ffn_width = 2048;

  std::int64_t width = in.integer(side + "-embed-dim", default_width, "the width of its layers", dimension);
  std::int64_t ffn_width = in.integer(side + "-ffn-embed-dim", default_ffn_width,
                                      "the width of its feed-forward blocks", dimension);
  std::vector<std::int64_t> kept_layers = read_kept_layers(in, side);
  std::int64_t layers = read_layer_count(in, side, kept_layers);
  std::int64_t heads =
      in.integer(side + "-attention-heads", 8, "the number of its attention heads", dimension);
  bool pre_norm = in.flag(side + "-normalize-before", "normalise before each block, not after");
  bool learned_positions = in.flag(side + "-learned-pos", "learned positions, not sinusoids");
  double layerdrop = in.real(side + "-layerdrop", 0, "the chance of skipping a layer in training", fraction);
};

/// The options that hold for all the stacks of a model.
struct BlockOptions {
  OptionGroup in;
  double dropout = in.real("dropout", 0.1, "on embeddings and on each block's output", fraction);
  double attention_dropout = in.real("attention-dropout", 0, "on attention weights", fraction);
  double activation_dropout =
      in.real("activation-dropout|relu-dropout", 0, "inside feed-forward blocks", fraction);
  Activation activation =
      activation_named(in.choice("activation-fn", "relu", activation_names(), "in feed-forward blocks"));
  bool has_positions = !in.flag("no-token-positional-embeddings", "add no positions to the embeddings");
  bool scales_embeddings =
      !in.flag("no-scale-embedding", "do not multiply embeddings by the root of their width");
  bool normalizes_embeddings = in.flag("layernorm-embedding", "normalise the embeddings");
  bool recomputes_layers = train::recomputes_layers(in);
  /// No flag: --arch marian sets it.
  bool is_marian = false;
};

/// The options for the end of a decoder.
struct OutputOptions {
  OptionGroup in;
  std::int64_t default_width = 0;

  std::int64_t width =
      in.integer("decoder-output-dim", default_width, "the width of the decoder's output", dimension);
  bool has_final_norm = !in.flag("no-decoder-final-norm", "no norm after a pre-norm decoder's last layer");
  bool is_shared = in.flag("share-decoder-input-output-embed", "one table for the target and the output");
};

struct EncoderDecoderOptions {
  OptionGroup in;
  StackOptions encoder{in, "encoder"};
  StackOptions decoder{in, "decoder", encoder.width, encoder.ffn_width};
  BlockOptions blocks{in};
  OutputOptions output{in, decoder.width};
  bool shares_all = in.flag("share-all-embeddings", "one table for the source, the target and the output");
  bool shares_output = output.is_shared || shares_all;
};

/// Also declares the options of fairseq's encoder-decoder that are refused here.
EncoderDecoderOptions read_encoder_decoder_options(const OptionGroup& in);

/// The options of fairseq's stacks that are refused here.
void declare_missing_features(const OptionGroup& in);

}  // namespace ckpt::train
