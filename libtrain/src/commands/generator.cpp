#include "commands/generator.h"

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "commands/command.h"
#include "report/messages.h"
#include "report/stopwatch.h"
#include "search/alignment.h"
#include "search/search.h"
#include "support/strings.h"
#include "tasks/data_folders.h"

namespace ckpt::train {
namespace {

void declare_generation_leftovers(Options& options) {
  declare_model_leftovers(options);
  const OptionGroup in(options, "", "");
  in.without_effect({"log-format", "log-interval"}, Arity::one);
  in.without_effect({"no-early-stop", "no-beamable-mm"}, Arity::none);
  in.unsupported({"score-reference", "match-source-len", "retain-dropout", "print-step", "replace-unk"},
                 false);
  in.unsupported({"diverse-beam-groups", "diversity-rate"}, -1);
  in.unsupported({"lm-path"}, {});
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\f\v";
  text = text.substr(0, text.find_last_not_of(blanks) + 1);
  return text.substr(std::min(text.find_first_not_of(blanks), text.size()));
}

/// Cuts the next batch off samples that come longest first.
std::span<Generation*> take_batch(std::span<Generation*>& waiting, const BatchLimits& limits, bool may_pad) {
  const std::int64_t longest = std::max<std::int64_t>(std::ssize(waiting.front()->sample.source), 1);
  std::int64_t rows =
      std::min(limits.max_sentences.value_or(no_limit), limits.max_tokens.value_or(no_limit) / longest);
  if (!may_pad)
    rows = std::min<std::int64_t>(rows, std::ranges::count(waiting, longest, [](const Generation* each) {
                                    return std::ssize(each->sample.source);
                                  }));
  const std::span<Generation*> batch = waiting.first(std::clamp<std::int64_t>(rows, 1, std::ssize(waiting)));
  waiting = waiting.subspan(batch.size());
  return batch;
}

}  // namespace

Generator::Generator(Options& options) : options_(options) { declare_generation_leftovers(options); }

void Generator::check_flags() const {
  search_.check();
  if (reporting_.nbest > search_.beam) throw Error("--nbest cannot exceed --beam");
  if (!is_one_of(reporting_.alignment.value_or("hard"), {"hard", "soft"}))
    throw Error(fmt::format("--print-alignment takes hard or soft, not '{}'", *reporting_.alignment));
  if (!is_one_of(constraints_.value_or("ordered"), {"ordered", "unordered"}))
    throw Error(fmt::format("--constraints takes ordered or unordered, not '{}'", *constraints_));
  if (constraints_ && search_.samples) throw Error("give --constraints or --sampling, not both");
}

void Generator::load() {
  check_flags();
  const Runtime runtime = start_runtime(runtime_options_);
  task_ = open_task_(optional_data_folders(options_));
  if (task_->goal() != Goal::translation && task_->goal() != Goal::next_tokens)
    throw Error("only a translation model or a language model writes text",
                Hint("`ckpt predict` gives labels"));
  if (task_->goal() == Goal::next_tokens && reporting_.alignment)
    throw Error("--print-alignment needs a source, which a language model lacks");
  for (const auto token : {search_.start_token, search_.first_token})
    if (token >= task_->target_dictionary().size())
      throw Error(fmt::format("--start-token and --forced-bos take an id below {}",
                              task_->target_dictionary().size()));
  source_text_ = text_.source(*task_);
  target_text_ = text_.target(*task_);
  models_ = checkpoints_.load(*task_, runtime);
  for (const auto& model : models_) ensemble_.push_back(model.get());
  report_.emplace(*task_, reporting_, source_text_.tokenizer(), target_text_.tokenizer());
}

std::unique_ptr<BatchStream> Generator::open_subset(const std::string& name) const {
  return open_batches(task_->load({name, Purpose::generation}),
                      batching_.evaluation_pass(runtime_options_.seed));
}

std::vector<Generation> Generator::search_batch(Batch batch, std::vector<Phrases> constraints) const {
  const Stopwatch stopwatch;
  const bool has_prompts = task_->goal() == Goal::next_tokens;
  for (Sample& sample : batch.samples) {
    if (search_.start_token >= 0) sample.start = static_cast<Token>(*search_.start_token);
    if (search_.first_token && sample.prefix.empty())
      sample.prefix = {static_cast<Token>(*search_.first_token)};
  }
  const SearchContext context{checkpoints_.target_positions(), runtime_options_.seed, has_prompts,
                              std::move(constraints), constraints_ == "ordered"};
  std::vector<Generation> generations;
  for (std::vector<Hypothesis>& hypotheses : search(ensemble_, batch, search_, context)) {
    const std::size_t row = generations.size();
    hypotheses.resize(std::min(std::ssize(hypotheses), reporting_.nbest));
    generations.push_back({batch.samples[row],
                           context.constraints.empty() ? Phrases() : context.constraints[row],
                           std::move(hypotheses)});
  }
  if (reporting_.alignment) add_attention(ensemble_, batch, generations);
  for (Generation& generation : generations)
    generation.seconds = stopwatch.seconds() / static_cast<double>(generations.size());
  return generations;
}

std::vector<Generation> Generator::generate(std::span<const std::string> lines) {
  if (search_.reference_prefix > 0) throw Error("--prefix-size needs references, which raw text lacks");
  std::vector<Generation> generations;
  generations.reserve(lines.size());
  std::vector<Generation*> by_length;
  for (const std::string& line : lines)
    if (fits(generations.emplace_back(read_line(line, next_id_++)).sample))
      by_length.push_back(&generations.back());
  std::ranges::stable_sort(by_length, std::greater(),
                           [](const Generation* each) { return each->sample.source.size(); });

  fill(by_length, batching_.evaluation_pass(0).limits, task_->wrap_input({}, 0).padding);
  return generations;
}

std::vector<Generation> Generator::generate(const Batch& batch) const {
  std::vector<Generation> generations;
  generations.reserve(batch.samples.size());
  std::vector<Generation*> by_length;
  for (const Sample& sample : batch.samples) by_length.push_back(&generations.emplace_back(sample));
  fill(by_length, {}, batch.padding);
  return generations;
}

void Generator::fill(std::span<Generation*> waiting, const BatchLimits& limits, Padding padding) const {
  while (!waiting.empty()) {
    const auto members = take_batch(waiting, limits, std::ranges::none_of(ensemble_, &Model::reads_padding));
    std::vector<Sample> samples;
    std::vector<Phrases> constraints;
    for (const Generation* member : members) {
      samples.push_back(member->sample);
      if (constraints_) constraints.push_back(member->constraints);
    }
    auto member = members.begin();
    for (Generation& result : search_batch(collate(std::move(samples), padding), std::move(constraints)))
      **member++ = std::move(result);
  }
}

Generation Generator::read_line(std::string_view line, std::int64_t id) const {
  Generation generation;
  if (constraints_) {
    const std::vector<std::string_view> fields = split(line, "\t");
    line = fields.front();
    for (const std::string_view field : std::span(fields).subspan(1)) {
      Tokens phrase = target_text_.encode(trimmed(field));
      phrase.pop_back();
      if (std::ranges::count(phrase, unk_token) > 0)
        warn("line {}: the constraint '{}' has a word that the model cannot write", id + 1, field);
      if (!phrase.empty()) generation.constraints.push_back(std::move(phrase));
    }
  }
  if (task_->goal() == Goal::next_tokens) {
    generation.sample = prompt_sample(source_text_.encode(line), id);
  } else {
    const Split split = task_->wrap_input({source_text_.encode(trimmed(line))}, id);
    const Dataset& dataset = *split.corpora.front().dataset;
    generation.sample = dataset.read(dataset.list(0, 1).front());
  }
  return generation;
}

Sample Generator::prompt_sample(Tokens prompt, std::int64_t id) const {
  prompt.pop_back();
  const bool adds_bos = Value(options_.settings("task"))["add_bos_token"].boolean().value_or(false);
  if (search_.start_token != -1 || prompt.empty())
    prompt.insert(prompt.begin(), adds_bos ? bos_token : eos_token);
  return {.id = id, .source = prompt, .prefix = {prompt.begin() + 1, prompt.end()}, .start = prompt.front()};
}

bool Generator::fits(const Sample& sample) const {
  const bool is_prompt = task_->goal() == Goal::next_tokens;
  const std::int64_t limit = is_prompt ? checkpoints_.target_positions() : task_->max_size().source;
  if (std::ssize(sample.source) <= limit) return true;
  const std::string cause =
      fmt::format("line {} has {}, counting </s> and any language token, and {} is {}", sample.id + 1,
                  format_count(sample.source.size(), "token"),
                  is_prompt ? "--max-target-positions" : "--max-source-positions", format_count(limit));
  if (!batching_.skips_too_long)
    throw Error(cause, Hint(fmt::format("{}skip such lines with --skip-invalid-size-inputs-valid-test",
                                        is_prompt ? "" : "cut it with --truncate-source, or ")));
  warn("{}. Skipping it", cause);
  return false;
}

}  // namespace ckpt::train
