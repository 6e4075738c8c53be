#pragma once
// The models that both transformers and llama.cpp run, under the names of both.

#include <span>
#include <string_view>
#include <vector>

#include "ckpt/value.h"

namespace ckpt::gguf {

/// What one dimension of a weight counts.
enum class Size : std::uint8_t {
  none,
  vocabulary,
  positions,
  token_types,
  hidden,
  head,
  queries,  ///< of all heads
  keys,     ///< of all key-value heads, and so of the values too
  fused_qkv,
  feed_forward,
  fused_gate_up,
};

/// When a module has a bias. The last two are settings of config.json.
enum class Bias : std::uint8_t { never, always, attention_bias, mlp_bias };

/// How GGUF's form of a weight differs from that of transformers.
enum class Change : std::uint8_t {
  none,
  transposed,
  /// Each head's rotary pairs are neighbouring rows, and not half a head apart.
  interleaved,
  plus_one,
};

struct Module {
  std::string_view gguf;
  std::string_view transformers;
  Size rows;
  Size columns = Size::none;
  Bias bias = Bias::never;
  Change change = Change::none;
};

/// A number of the model.
struct Setting {
  /// Without the architecture in front.
  std::string_view gguf;
  std::string_view transformers;
  bool is_real = false;
  bool is_optional = false;
};

struct Family {
  /// As config.json's `model_type`, and GGUF's `general.architecture`.
  std::string_view model_type;
  std::string_view architecture;
  std::string_view class_name;
  /// What the names of all but the output head may start with, and what a layer's number follows.
  std::string_view prefix;
  std::string_view layers;
  std::vector<Module> outer_modules;
  std::vector<Module> layer_modules;
  std::vector<Setting> settings;
  /// JSON of what transformers assumes where config.json is silent.
  std::string_view defaults;
  /// JSON of the settings that llama.cpp does not read, each with the values that it runs as it should.
  std::string_view fixed;
  /// Separated by spaces. Empty if it has a table of positions.
  std::string_view rope_types;
  /// llama.cpp runs heads that do not add up to the hidden size.
  bool has_free_head_size = false;
  /// Every so many layers one attends to all positions, and the others to a window. 0 if all do.
  int window_pattern = 0;
  /// With so many layers, llama.cpp scales the queries by the hidden size over the heads.
  int layers_of_27b = 0;
  bool is_encoder = false;
};

std::span<const Family> families();

// Both are null for a name that no row has. Of the families of one architecture, the first stands for all.
const Family* family_of_model_type(std::string_view model_type);
const Family* family_of_architecture(std::string_view architecture);

}  // namespace ckpt::gguf
