#include "commands/generator.h"

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "commands/command.h"
#include "host/messages.h"
#include "nn/backend.h"
#include "nn/parallel.h"
#include "nn/product.h"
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

/// The limits of a batch that one of `threads` searches alone. Together they keep within `limits`, unless
/// that would leave one so few rows that it waited for the weights to come from memory.
BatchLimits limits_for_one_thread(BatchLimits limits, std::int64_t threads, std::int64_t sentences,
                                  std::int64_t longest, std::int64_t beam) {
  constexpr std::int64_t fewest_rows = 64;
  // More would gain nothing in the products, and push their results out of the cache.
  constexpr std::int64_t most_rows = 256;
  const std::int64_t allowed = std::min(
      {sentences, limits.max_sentences.value_or(no_limit), limits.max_tokens.value_or(no_limit) / longest});
  const std::int64_t rows = std::clamp((allowed + threads - 1) / threads * beam, fewest_rows, most_rows);
  limits.max_sentences = std::min(limits.max_sentences.value_or(no_limit), (rows + beam - 1) / beam);
  return limits;
}

void report_quantization(std::span<const Model* const> models) {
  std::int64_t all = 0;
  std::int64_t quantized = 0;
  for (const Model* model : models) {
    all += model->parameters().size();
    for (const Parameter& parameter : model->parameters().parameters())
      quantized += parameter.packed ? parameter.size : 0;
  }
  if (quantized == 0) return warn("--quantize has no effect: this model has no plain projection");
  note("multiplying by {} of {} in int8", format_count(quantized), format_count(all, "parameter"));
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

std::optional<kernels::WeightType> Generator::packing_for(const Runtime& runtime) const {
  if (quantization_.empty()) {
    const bool packs =
        backend_on(runtime.device) == Backend::vector && runtime.dtype == at::kFloat && kernel_is_faster();
    return packs ? std::optional(kernels::WeightType::fp32) : std::nullopt;
  }
  if (!runtime.device.is_cpu()) throw Error("--quantize int8 runs on a CPU", Hint("add --cpu"));
  if (runtime.dtype != at::kFloat) throw Error("choose one of --quantize, --fp16 and --bf16");
  return kernels::WeightType::int8;
}

void Generator::load() {
  check_flags();
  Runtime runtime = start_runtime(runtime_options_);
  runtime.packing = packing_for(runtime);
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
  if (!quantization_.empty()) report_quantization(ensemble_);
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
  std::vector<Generation*> fitting;
  for (const std::string& line : lines)
    if (fits(generations.emplace_back(read_line(line, next_id_++)).sample))
      fitting.push_back(&generations.back());
  fill(std::move(fitting), task_->wrap_input({}, 0).padding);
  return generations;
}

std::vector<Generation> Generator::generate(BatchStream& batches) const {
  // With several batches for each thread, few wait for the last.
  const std::int64_t wanted = runs_on_cpu() ? 8 * available_threads() : 1;
  std::vector<Generation> generations;
  Padding padding;
  for (std::int64_t taken = 0; taken < wanted && !batches.done(); ++taken) {
    Batch batch = batches.next();
    padding = batch.padding;
    for (Sample& sample : batch.samples) generations.emplace_back(std::move(sample));
  }
  std::vector<Generation*> waiting;
  for (Generation& generation : generations) waiting.push_back(&generation);
  fill(std::move(waiting), padding);
  return generations;
}

void Generator::fill(std::vector<Generation*> generations, Padding padding) const {
  const auto length = [](const Generation* each) {
    return std::max<std::int64_t>(std::ssize(each->sample.source), 1);
  };
  std::ranges::stable_sort(generations, std::greater(), length);
  const BatchLimits limits = batching_.evaluation_pass(0).limits;
  const bool may_pad = std::ranges::none_of(ensemble_, &Model::reads_padding);
  const std::int64_t threads = available_threads();
  std::vector<std::span<Generation*>> batches;
  for (std::span<Generation*> waiting = generations; !waiting.empty();) {
    const BatchLimits own = runs_on_cpu() ? limits_for_one_thread(limits, threads, std::ssize(generations),
                                                                  length(waiting.front()), search_.beam)
                                          : limits;
    batches.push_back(take_batch(waiting, own, may_pad));
  }

  // Searches side by side never wait for each other, as threads within a product do at every step.
  if (runs_on_cpu() && 2 * std::ssize(batches) > threads) {
    run_side_by_side(std::ssize(batches), [&](std::int64_t index) { fill_batch(batches[index], padding); });
  } else {
    for (const std::span<Generation*> batch : batches) fill_batch(batch, padding);
  }
}

void Generator::fill_batch(std::span<Generation*> members, Padding padding) const {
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
