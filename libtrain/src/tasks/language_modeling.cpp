#include "tasks/language_modeling.h"

#include <fmt/format.h>

#include "ckpt/error.h"
#include "data/next_tokens.h"
#include "tasks/block_task.h"

namespace ckpt::train {
namespace {

struct LanguageModelOptions {
  OptionGroup in;
  RunningTextOptions blocks{in};
  bool adds_bos = in.flag("add-bos-token", "start each sample with <s>");
  std::optional<std::int64_t> max_positions =
      in.integer("max-target-positions", "the longest sample; default: --tokens-per-sample", dimension);

  std::int64_t positions() const {
    if (max_positions) return *max_positions;
    // A checkpoint that names no limit has the positions of its own samples. If they were learned, fairseq
    // gave it none for <s>.
    const Value stored = in.options().stored().values;
    const std::int64_t trained =
        std::min<std::int64_t>(stored["tokens_per_sample"].integer().value_or(0), 1 << 30);
    const bool is_fixed =
        trained >= blocks.tokens_per_sample && stored["decoder_learned_pos"].boolean() == true;
    return is_fixed ? trained : std::max<std::int64_t>(trained, blocks.tokens_per_sample + adds_bos);
  }
};

class LanguageModelTask : public BlockTask {
 public:
  LanguageModelTask(const LanguageModelOptions& options, Folders folders)
      : BlockTask(options.blocks, std::move(folders), options.positions()), adds_bos_(options.adds_bos) {
    if (positions_ != options_.tokens_per_sample) options.in.record("max_target_positions", positions_);
  }

  Goal goal() const override { return Goal::next_tokens; }

  Split load(const SplitRequest& request) const override {
    const std::int32_t longest = std::min(options_.tokens_per_sample, options_.sample_limit - adds_bos_);
    if (request.context_window >= longest)
      throw Error(
          fmt::format("--context-window {} leaves nothing to score in samples of {} tokens; lower it, or "
                      "raise --tokens-per-sample",
                      request.context_window, longest));

    std::shared_ptr<const Dataset> blocks = std::make_shared<NextTokenBlocks>(
        open_lines(request), block_spec(request, options_.tokens_per_sample, adds_bos_),
        first_target(request));
    const auto window = static_cast<std::int32_t>(request.context_window);
    if (window > 0) blocks = std::make_shared<ContextWindows>(std::move(blocks), window, longest);
    return ordered_split(request, {.dataset = std::move(blocks)});
  }

  Split wrap_input(const std::vector<Tokens>& sentences, std::int64_t first_id) const override {
    const SplitRequest request{"input", Purpose::generation};
    std::vector<Sample> samples;
    samples.reserve(sentences.size());
    for (Tokens sentence : sentences) {
      end_within(sentence, options_.sample_limit - adds_bos_);
      samples.push_back(next_token_sample(first_id++, eos_token, std::move(sentence), first_target(request)));
    }
    return ordered_split(request, corpus_of(std::move(samples)));
  }

 private:
  /// fairseq trains and validates on predicting <s> from itself, and leaves that out of eval-lm's score.
  std::optional<Token> first_target(const SplitRequest& request) const {
    if (!adds_bos_) return std::nullopt;
    return request.purpose == Purpose::generation ? pad_token : bos_token;
  }

  Split ordered_split(const SplitRequest& request, Corpus corpus) const {
    Split split = split_of(request, std::move(corpus), "--max-target-positions");
    split.uncounted_tokens = adds_bos_;
    if (request.context_window > 0) {
      split.shuffle = Shuffle::none;
      split.sorts_by_length = false;
    }
    return split;
  }

  bool adds_bos_;
};

}  // namespace

TaskFactory configure_language_modeling(const OptionGroup& in) {
  const LanguageModelOptions options{in};
  in.unsupported({"output-dictionary-size"}, -1, "limit the dictionary with preprocess --nwordssrc");
  in.unsupported({"self-target", "past-target"}, false, "the target is always the next token");
  in.without_effect({"future-target", "pad-to-fixed-length", "pad-to-fixed-bsz"}, Arity::none);
  // fairseq's task takes these from other groups of its settings.
  in.record("data_buffer_size", 10);
  in.record("plasma_path", "");
  for (const char* key : {"tpu", "use_plasma_view"}) in.record(key, false);
  return
      [options](Folders folders) { return std::make_unique<LanguageModelTask>(options, std::move(folders)); };
}

}  // namespace ckpt::train
