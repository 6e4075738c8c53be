#include "training/validator.h"

#include <array>

#include "ckpt/error.h"
#include "data/sentence_text.h"
#include "host/messages.h"
#include "search/search.h"
#include "text/tokenizers.h"
#include "training/memory_metrics.h"

namespace ckpt::train {

TokenizerSpec BleuOptions::tokenizer_for(const Task& task) const {
  TokenizerSpec spec = task.target_dictionary().vocabulary().tokenizer;
  if (post_process) spec.subwords = Subwords::none;
  if (in.options().given("eval-bleu-detok") && detokenizer == "space") spec.moses.reset();
  if (detokenizer == "moses" && !spec.moses) spec.moses.emplace();
  for (const auto& [key, value] : detokenizer_arguments.entries) {
    if (key.text() == "target_lang" && value.text() && spec.moses) {
      spec.moses->language = *value.text();
    } else {
      note("--eval-bleu-detok-args: {} has no effect", repr(key));
    }
  }
  return spec;
}

Validator::Validator(const Task& task, ValidationOptions options, const BatchOptions& batching,
                     std::int64_t seed, Group& group, BatchCutter cutter)
    : task_(task), options_(std::move(options)), group_(group), cutter_(std::move(cutter)) {
  if (options_.bleu.enabled) tokenizer_ = Tokenizer(options_.bleu.tokenizer_for(task));
  PassOptions pass = batching.evaluation_pass(seed);
  pass.rank = group.rank();
  pass.ranks = group.size();
  if (options_.max_tokens) pass.limits.max_tokens = options_.max_tokens;
  if (options_.max_sentences) pass.limits.max_sentences = options_.max_sentences;
  for (const std::string& name : texts_in(options_.subsets))
    subsets_.push_back({name, open_batches(task.load({.name = name, .combines = options_.combines}), pass)});
}

Metrics Validator::run(const Model& model, const Criterion& criterion, Log& log, const Metrics& context) {
  Metrics first;
  for (const Subset& subset : subsets_) {
    Event event{"valid", subset.name, context};
    std::ranges::copy(score(subset, model, criterion, log), std::back_inserter(event.metrics));
    log.write(event);
    if (first.empty()) first = std::move(event.metrics);
  }
  return first;
}

Metrics Validator::score(const Subset& subset, const Model& model, const Criterion& criterion, Log& log) {
  const at::NoGradGuard no_gradients;
  const Stopwatch stopwatch;
  BatchStream& batches = *subset.batches;
  Tally tally;
  if (criterion.reports_accuracy()) tally.correct = 0;
  Bleu bleu(Bleu::Flavour::sacrebleu);
  log.start_progress(subset.name, 0, batches.size());
  for (batches.seek(0); !batches.done(); ++tally.steps) {
    add_batch(batches.next(), model, criterion, tally, bleu);
    log.show_progress(batches.position(), {});
  }
  group_.sum(tally.batch_sums());
  group_.sum(bleu.counts());
  if (tally.scored == 0)
    throw Error(fmt::format("no token of '{}' was scored, so it has no loss", subset.name));

  tally.seconds = stopwatch.seconds();
  Metrics metrics = tally.metrics();
  if (options_.bleu.enabled) metrics.push_back({"bleu", bleu.score()});
  return with_memory(std::move(metrics), model.device());
}

void Validator::add_batch(const Batch& batch, const Model& model, const Criterion& criterion, Tally& tally,
                          Bleu& bleu) {
  for (const Batch& part : cutter_.cut(batch)) {
    const bool fits = fits_in_memory([&] {
      const Tally scored = criterion(model, part, Mode::evaluation).tally();
      if (options_.bleu.enabled) add_translations(part, model, bleu);
      tally += scored;
    });
    if (fits) continue;
    cutter_.avoid(part);
    add_batch(part, model, criterion, tally, bleu);
  }
}

void Validator::add_translations(const Batch& batch, const Model& model, Bleu& bleu) const {
  const BleuOptions& options = options_.bleu;
  const auto translations = search(std::array{&model}, batch, options.search, {task_.max_size().target});
  for (std::size_t index = 0; index < translations.size(); ++index) {
    const Sample& sample = batch.samples[index];
    const auto text_of = [&](const Tokens& tokens, std::string_view unknown) {
      std::string text = sentence_text(tokens, task_.target_dictionary(), unknown,
                                       concatenated(sample.prefix, {sample.end}));
      if (options.post_process) text = options.post_process(text);
      return tokenizer_.decode(text);
    };
    const std::string reference = text_of(sample.target, Bleu::unknown_in_reference);
    const std::string hypothesis = text_of(translations[index].front().tokens, Bleu::unknown_in_hypothesis);
    if (options.prints_samples && index == 0) note("hypothesis: {}\nreference:  {}", hypothesis, reference);
    const auto tokenize = options.is_tokenized ? split_words : tokenize_13a;
    bleu.add(tokenize(reference), tokenize(hypothesis));
  }
}

}  // namespace ckpt::train
