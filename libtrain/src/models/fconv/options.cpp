#include "models/fconv/options.h"

#include <fmt/format.h>

#include <algorithm>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "host/messages.h"
#include "options/expression.h"

namespace ckpt::train::fconv {
namespace {

constexpr Range head_count{1, 1024};

/// Declares an option that holds a Python expression, and returns what `convert` makes of its value.
template <typename Convert>
auto expression(const OptionGroup& in, const std::string& name, std::string_view fallback,
                std::string_view help, Convert convert) {
  const std::string text = in.text(name, fallback, help);
  try {
    return convert(evaluate(text));
  } catch (const Error& error) {
    const std::filesystem::path& file = in.options().stored().file;
    if (in.options().given(name) || file.empty())
      throw Error(fmt::format("{}: {}", flag_of(name), error.what()));
    throw Error(file, fmt::format("its setting {}: {}", key_of(name), error.what()));
  }
}

LayerOptions to_layer(const Value& pair, bool takes_residual) {
  constexpr std::int64_t max_channels = 1 << 20;
  constexpr std::int64_t max_kernel_width = 1 << 10;
  LayerOptions layer{pair["0"].integer().value_or(0), pair["1"].integer().value_or(0)};
  const std::size_t numbers = pair.sequence() ? pair.sequence()->items.size() : 0;
  if (takes_residual && numbers == 3) {
    layer.residual = pair["2"].integer().value_or(-1);
  } else if (numbers != 2) {
    throw Error("a layer is (channels, kernel width), as in [(512, 3)] * 2 + [(768, 4)]");
  }
  if (layer.channels < 1 || layer.channels > max_channels || layer.kernel_width < 1 ||
      layer.kernel_width > max_kernel_width)
    throw Error(fmt::format("a layer has 1 to {} channels, and a kernel 1 to {} wide",
                            format_count(max_channels), format_count(max_kernel_width)));
  return layer;
}

bool to_switch(const Value& value) {
  if (value.boolean()) return *value.boolean();
  if (value.integer()) return *value.integer() != 0;
  throw Error("expected True, False or a list of them");
}

/// fairseq's help offers a list for these too, but its model only asks whether that is empty.
bool read_switch(const OptionGroup& in, const std::string& name, const std::string& help) {
  return expression(in, name, "False", help + ": True or False", [&](const Value& value) {
    if (!value.sequence()) return to_switch(value);
    if (!std::ranges::all_of(value.sequence()->items, to_switch))
      warn("{} holds for all layers: as in fairseq, a list means True whatever is in it", flag_of(name));
    return !value.sequence()->items.empty();
  });
}

StackOptions read_encoder(const OptionGroup& in, double dropout) {
  StackOptions stack{.dropout = dropout};
  stack.width = in.integer("encoder-embed-dim", 512, "the width of the prompt's embeddings", dimension);
  stack.output_width = stack.width;
  stack.layers = read_layers(in, "encoder-layers", "[(512, 3)] * 3");
  read_layer_switches(in, "encoder-attention", "False", "self-attention in the encoder", stack.layers,
                      &LayerOptions::attends_to_past);
  stack.self_attention.heads = in.integer("encoder-attention-nheads", 1, "its heads", head_count);
  return stack;
}

StackOptions read_decoder(const OptionGroup& in, double dropout) {
  StackOptions stack{.is_decoder = true, .dropout = dropout};
  stack.width = in.integer("decoder-embed-dim", 512, "the width of the story's embeddings", dimension);
  stack.output_width = in.integer("decoder-out-embed-dim", 256, "the width of the output", dimension);
  stack.layers = read_layers(in, "decoder-layers", "[(512, 3)] * 8");
  read_layer_switches(in, "decoder-attention", "True", "attention to the prompt", stack.layers,
                      &LayerOptions::attends_to_prompt);
  stack.prompt_attention.heads = in.integer("multihead-attention-nheads", 1, "its heads", head_count);
  read_layer_switches(in, "self-attention", "False", "self-attention in the decoder", stack.layers,
                      &LayerOptions::attends_to_past);
  stack.self_attention = {in.integer("multihead-self-attention-nheads", 1, "its heads", head_count),
                          read_switch(in, "project-input", "project the inputs of the decoder's attention"),
                          read_switch(in, "gated-attention", "gate the projections of its self-attention"),
                          read_switch(in, "downsample", "let head h of that see every h-th token")};
  stack.prompt_attention.projects_input = stack.self_attention.projects_input;
  return stack;
}

void check_heads(const StackOptions& stack, const AttentionOptions& attention, std::string_view flag) {
  if (stack.width % attention.heads != 0)
    throw Error(fmt::format("{} {} does not divide --{}-embed-dim {}", flag, attention.heads,
                            stack.is_decoder ? "decoder" : "encoder", stack.width));
  if (attention.downsamples && attention.heads > 1 && !attention.projects_input)
    throw Error("--downsample True with several heads needs --project-input True");
}

bool attends_to_past(const StackOptions& stack) {
  return std::ranges::any_of(stack.layers, &LayerOptions::attends_to_past);
}

void check(const NetworkOptions& network, const Options& options) {
  const StackOptions& encoder = network.encoder;
  const StackOptions& decoder = network.decoder;
  if (std::ranges::none_of(decoder.layers, &LayerOptions::attends_to_prompt))
    throw Error("--decoder-attention must be True for at least one layer, or the prompt is never read");
  if (encoder.width != decoder.width)
    throw Error(fmt::format("--encoder-embed-dim {} and --decoder-embed-dim {} must be equal", encoder.width,
                            decoder.width));
  check_heads(decoder, decoder.prompt_attention, "--multihead-attention-nheads");
  if (attends_to_past(encoder)) check_heads(encoder, encoder.self_attention, "--encoder-attention-nheads");
  if (attends_to_past(decoder))
    check_heads(decoder, decoder.self_attention, "--multihead-self-attention-nheads");

  options.report_idle(!attends_to_past(encoder), "without --encoder-attention", {"encoder-attention-nheads"});
  options.report_idle(!attends_to_past(decoder), "without --self-attention",
                      {"multihead-self-attention-nheads", "gated-attention", "downsample"});
  options.report_idle(!network.is_fused, "without --pretrained True", {"pretrained-checkpoint"});
}

}  // namespace

std::vector<LayerOptions> read_layers(const OptionGroup& in, const std::string& name,
                                      std::string_view fallback, bool takes_residuals) {
  return expression(in, name, fallback, "(channels, kernel width) of each layer", [&](const Value& list) {
    if (!list.sequence() || list.sequence()->items.empty())
      throw Error("expected a list of layers, such as [(512, 3)] * 2");
    std::vector<LayerOptions> layers;
    for (const Value& item : list.sequence()->items) {
      layers.push_back(to_layer(item, takes_residuals));
      if (layers.back().residual < 0 || layers.back().residual > std::ssize(layers))
        throw Error("a layer's third number says how many layers back its residual starts, or is 0 for none");
    }
    return layers;
  });
}

void read_layer_switches(const OptionGroup& in, const std::string& name, std::string_view fallback,
                         const std::string& help, std::vector<LayerOptions>& layers,
                         bool LayerOptions::* member) {
  expression(in, name, fallback, help + ": True, False, or a list with one for each layer",
             [&](const Value& value) {
               if (!value.boolean() && !value.sequence())
                 throw Error("expected True, False or a list of them");
               const std::vector<Value> items =
                   value.sequence() ? value.sequence()->items : std::vector(layers.size(), value);
               const std::string mismatch = fmt::format("has {} for {}", format_count(items.size(), "value"),
                                                        format_count(layers.size(), "layer"));
               // fairseq lets the lists of self-attention run on.
               const bool may_run_on = member == &LayerOptions::attends_to_past;
               if (items.size() < layers.size() || (items.size() > layers.size() && !may_run_on))
                 throw Error("it " + mismatch);
               if (items.size() > layers.size())
                 warn("{} {}; the others have no effect", flag_of(name), mismatch);
               for (std::size_t index = 0; index < layers.size(); ++index)
                 layers[index].*member = to_switch(items[index]);
             });
}

NetworkOptions read_network_options(const OptionGroup& in) {
  const double dropout = in.real("dropout", 0.1, "on embeddings and on each layer's input", fraction);
  NetworkOptions network{read_encoder(in, dropout), read_decoder(in, dropout),
                         read_switch(in, "pretrained", "fuse with a trained model, which stays frozen"),
                         in.text("pretrained-checkpoint", "", "the checkpoint of that model")};
  check(network, in.options());
  return network;
}

}  // namespace ckpt::train::fconv
