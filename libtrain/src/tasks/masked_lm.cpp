#include "tasks/masked_lm.h"

#include "ckpt/error.h"
#include "data/masking.h"
#include "tasks/block_task.h"

namespace ckpt::train {
namespace {

struct MaskedOptions {
  OptionGroup in;
  RunningTextOptions blocks{in};
  std::optional<std::int64_t> max_positions =
      in.integer("max-positions", "the longest sample; default: --tokens-per-sample", dimension);
  MaskSpec masks{in.real("mask-prob", 0.15, "the share of tokens to predict", fraction),
                 in.real("leave-unmasked-prob", 0.1, "the share of those that stay as they are", fraction),
                 in.real("random-token-prob", 0.1, "the share of those that become a random token", fraction),
                 in.flag("freq-weighted-replacement", "draw random tokens by their counts in the dictionary"),
                 in.flag("mask-whole-words", "choose words, not pieces of GPT-2 or SentencePiece"),
                 in.integer("mask-multiple-length", 1, "mask spans of this many tokens", dimension),
                 in.real("mask-stdev", 0, "the deviation of a span's length", {0, dimension.high})};

  void check() const {
    if (masks.chance == 0 || masks.chance == 1) throw Error("--mask-prob must lie between 0 and 1");
    if (masks.keep_chance + masks.random_chance > 1)
      throw Error("--leave-unmasked-prob and --random-token-prob add up to more than 1");
    if (blocks.tokens_per_sample < 2) throw Error("--tokens-per-sample counts <s>, so it must be at least 2");
    in.options().report_idle(masks.random_chance == 0, "with --random-token-prob 0",
                             {"freq-weighted-replacement"});
  }
};

class MaskedTask : public BlockTask {
 public:
  MaskedTask(const MaskedOptions& options, Folders folders)
      : BlockTask(options.blocks, std::move(folders),
                  options.max_positions.value_or(options.blocks.tokens_per_sample)) {
    options.check();
    options.in.record("max_positions", positions_);
    dictionary_.add(mask_symbol);
    masker_ = blaming(agreed_dictionary(folders_, "dict.txt"),
                      [&] { return std::make_shared<Masker>(options.masks, dictionary_); });
  }

  Goal goal() const override { return Goal::masked_tokens; }

  Split load(const SplitRequest& request) const override {
    auto blocks = std::make_shared<MaskedBlocks>(
        open_lines(request), block_spec(request, options_.tokens_per_sample - 1, true), masker_,
        noise_seed(options_.in.options(), request), request.epoch);
    return split_of(request, {.dataset = std::move(blocks)}, "--max-positions");
  }

  Split wrap_input(const std::vector<Tokens>&, std::int64_t) const override {
    throw Error("--task masked_lm reads only a data folder; run preprocess --only-source on the text");
  }

 private:
  std::shared_ptr<const Masker> masker_;
};

}  // namespace

TaskFactory configure_masked_lm(const OptionGroup& in) {
  const MaskedOptions options{in};
  in.unsupported({"include-target-tokens"}, false);
  return [options](Folders folders) { return std::make_unique<MaskedTask>(options, std::move(folders)); };
}

}  // namespace ckpt::train
