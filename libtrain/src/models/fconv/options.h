#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "options/option_group.h"

namespace ckpt::train::fconv {

struct AttentionOptions {
  std::int64_t heads = 1;
  /// If not, the projections exist all the same, and are never used.
  bool projects_input = false;
  bool is_gated = false;
  /// Head number h, from 1, then sees only every h-th token.
  bool downsamples = false;
};

struct LayerOptions {
  std::int64_t channels = 0;
  std::int64_t kernel_width = 0;
  bool attends_to_prompt = false;
  bool attends_to_past = false;
  /// How many layers back its residual connection starts; 0 for none.
  std::int64_t residual = 1;
};

/// Of an encoder or a decoder.
struct StackOptions {
  bool is_decoder = false;
  /// Of the embeddings, and of attention.
  std::int64_t width = 0;
  std::int64_t output_width = 0;
  double dropout = 0;
  bool recomputes_layers = false;
  std::vector<LayerOptions> layers;
  AttentionOptions prompt_attention;
  AttentionOptions self_attention;
};

struct NetworkOptions {
  StackOptions encoder;
  StackOptions decoder;
  bool is_fused = false;
  std::string pretrained_path;
};

/// All that decides the parameters of one network.
struct Blueprint {
  NetworkOptions options;
  std::int64_t source_symbols = 0;
  std::int64_t target_symbols = 0;
  SampleSize position_rows;
};

/// Declares a list such as `[(512, 3)] * 2`. If `takes_residuals`, a layer may have a third number.
std::vector<LayerOptions> read_layers(const OptionGroup& in, const std::string& name,
                                      std::string_view fallback, bool takes_residuals = false);

/// Declares an option that sets `member` of each layer, from one value for all or from a list.
void read_layer_switches(const OptionGroup& in, const std::string& name, std::string_view fallback,
                         const std::string& help, std::vector<LayerOptions>& layers,
                         bool LayerOptions::* member);

/// Throws unless they make a model that fairseq could run too.
NetworkOptions read_network_options(const OptionGroup& in);

}  // namespace ckpt::train::fconv
