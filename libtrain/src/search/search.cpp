#include "search/search.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/stack.h>
#include <fmt/format.h>

#include <cmath>
#include <random>
#include <utility>

#include "ckpt/error.h"
#include "search/best_tokens.h"
#include "search/sampling.h"

namespace ckpt::train {
namespace {

/// Each sentence's, or each row's.
std::vector<std::vector<Candidate>> to_candidates(const Continuations& continuations, std::int64_t symbols) {
  // The second copy waits for the device, and so for the first.
  const at::Tensor scores = continuations.scores.to(at::kCPU, /*non_blocking=*/true);
  const at::Tensor indices = continuations.indices.cpu();
  const auto score_at = scores.accessor<float, 2>();
  const auto index_at = indices.accessor<std::int64_t, 2>();
  std::vector<std::vector<Candidate>> all(scores.size(0));
  for (std::int64_t place = 0; place < scores.size(0); ++place) {
    for (std::int64_t rank = 0; rank < scores.size(1); ++rank) {
      const std::int64_t index = index_at[place][rank];
      all[place].push_back({index / symbols, static_cast<Token>(index % symbols), score_at[place][rank]});
    }
  }
  return all;
}

class Search {
 public:
  Search(std::span<const Model* const> models, const Batch& batch, const SearchOptions& options,
         const SearchContext& context)
      : models_(models),
        batch_(batch),
        options_(options),
        context_(context),
        device_(models.front()->device()),
        results_(batch.samples.size()) {
    for (std::size_t index = 0; index < batch.samples.size(); ++index) sentences_.push_back(start(index));
    for (const Model* model : models) decoders_.push_back(model->start_decoding(batch));
  }

  std::vector<std::vector<Hypothesis>> run() && {
    for (std::int64_t step = 0; !sentences_.empty(); ++step) {
      const at::Tensor logits = step == 0 ? first_logits() : next_logits();
      const at::Tensor normalizers = normalizers_of(logits);
      rule_out(logits, normalizers, step);
      // Twice as many as there are beams, so that enough go on even if every beam also ends.
      auto candidates = to_candidates(
          options_.samples
              ? draw_continuations(logits.sub_(normalizers))
              : best_continuations(logits, normalizers, scores_so_far(), options_.beam, 2 * options_.beam),
          logits.size(1));
      if (!context_.constraints.empty()) add_constrained(logits, normalizers, candidates);
      advance(candidates);
    }
    return std::move(results_);
  }

 private:
  struct Sentence {
    std::size_t index;
    Beams beams;
    std::mt19937_64 random;
  };

  const Sample& sample_of(const Sentence& sentence) const { return batch_.samples[sentence.index]; }

  /// The most tokens of a hypothesis. It follows from the sample's own length, not from its batch's.
  std::int64_t length_limit(const Sample& sample, std::int64_t prompt, std::int64_t required) const {
    const auto by_source =
        static_cast<std::int64_t>(options_.length_ratio * static_cast<double>(sample.source.size()));
    const std::int64_t requested =
        options_.new_tokens ? prompt + *options_.new_tokens : by_source + options_.length_offset + 1;
    const bool is_fixed = options_.length_ratio == 0 || options_.new_tokens;
    const std::int64_t limit = std::min(
        context_.max_positions, std::max({requested, required + 1, is_fixed ? 0 : options_.min_length + 1}));
    if (options_.min_length >= limit + (options_.new_tokens ? 1 : 0))
      throw Error(fmt::format("--min-len {} exceeds the longest hypothesis allowed, {}", options_.min_length,
                              limit - 1));
    if (required >= limit)
      throw Error(
          fmt::format("sentence {} must start with or contain {} tokens, but the model has {} positions",
                      sample.id, required, context_.max_positions));
    return limit;
  }

  Sentence start(std::size_t index) const {
    const Sample& sample = batch_.samples[index];
    const Phrases phrases = context_.constraints.empty() ? Phrases() : context_.constraints[index];
    std::int64_t required = std::ssize(sample.prefix);
    for (const Tokens& phrase : phrases) required += std::ssize(phrase);
    const std::int64_t prompt = context_.has_prompts && options_.new_tokens ? std::ssize(sample.prefix) : 0;
    std::seed_seq seeds{context_.seed, sample.id, sample.id >> 32};
    return {index,
            Beams(options_, {sample.end, length_limit(sample, prompt, required), prompt},
                  Constraints::start(phrases, context_.keeps_their_order)),
            std::mt19937_64(seeds)};
  }

  template <typename Visit>
  void for_each_row(Visit visit) const {
    std::int64_t row = 0;
    for (const Sentence& sentence : sentences_)
      for (const Hypothesis& beam : sentence.beams.open()) visit(row++, sentence, beam);
  }

  /// A sentence's beams start alike, so one row is decoded for them all.
  at::Tensor first_logits() {
    std::vector<std::int64_t> starts;
    std::vector<std::int64_t> sentence_of_row;
    for (const Sentence& sentence : sentences_) {
      sentence_of_row.insert(sentence_of_row.end(), options_.beam, std::ssize(starts));
      starts.push_back(sample_of(sentence).start);
    }
    const at::Tensor logits = logits_after(starts);
    const at::Tensor copies = to_tensor(sentence_of_row, device_);
    for (const auto& decoder : decoders_) decoder->keep_rows(copies);
    return logits.index_select(0, copies);
  }

  at::Tensor next_logits() {
    std::vector<std::int64_t> last_tokens;
    for_each_row([&](std::int64_t, const Sentence&, const Hypothesis& beam) {
      last_tokens.push_back(beam.tokens.empty() ? eos_token : beam.tokens.back());
    });
    return logits_after(last_tokens);
  }

  at::Tensor logits_after(std::span<const std::int64_t> last_tokens) {
    const at::Tensor tokens = to_tensor(last_tokens, device_);
    std::vector<at::Tensor> opinions;
    for (std::size_t index = 0; index < models_.size(); ++index) {
      const at::Tensor logits = models_[index]->output_for(batch_).logits(decoders_[index]->advance(tokens));
      opinions.push_back(options_.temperature == 1 ? logits : logits.div_(options_.temperature));
    }
    return opinions.size() == 1 ? opinions.front() : at::stack(opinions).log_softmax(2).logsumexp(0);
  }

  std::optional<Token> forced_token(const Sentence& sentence, std::int64_t step) const {
    const Sample& sample = sample_of(sentence);
    if (options_.forces_end() && step + 1 >= sentence.beams.ending().length) return sample.end;
    if (step < std::ssize(sample.prefix)) return sample.prefix[step];
    if (step < std::min(options_.reference_prefix, std::ssize(sample.target))) return sample.target[step];
    return std::nullopt;
  }

  Tokens banned_tokens(const Sample& sample, const Hypothesis& beam, std::int64_t step) const {
    Tokens banned;
    if (options_.unrepeated_ngram > 0)
      banned = repeating_tokens(
          sample.start == sample.end ? beam.tokens : concatenated({sample.start}, beam.tokens),
          options_.unrepeated_ngram);
    if (step < options_.min_length) banned.push_back(sample.end);
    return banned;
  }

  /// Takes the same few operations however many rows there are.
  void rule_out(const at::Tensor& logits, const at::Tensor& normalizers, std::int64_t step) const {
    logits.select(1, pad_token).fill_(impossible);
    logits.select(1, unk_token).sub_(options_.unknown_penalty);

    // Places count through all logits.
    std::vector<std::int64_t> banned_places, forced_places, forced_rows;
    for_each_row([&](std::int64_t row, const Sentence& sentence, const Hypothesis& beam) {
      const Sample& sample = sample_of(sentence);
      const std::int64_t first = row * logits.size(1);
      if (beam.constraints && !beam.constraints->are_met()) banned_places.push_back(first + sample.end);
      if (const auto forced = forced_token(sentence, step)) {
        forced_rows.push_back(row);
        forced_places.push_back(first + *forced);
      } else {
        for (const Token token : banned_tokens(sample, beam, step)) banned_places.push_back(first + token);
      }
    });
    const at::Tensor flat = logits.view(-1);
    if (!forced_rows.empty()) {
      const at::Tensor rows = to_tensor(forced_rows, device_);
      const at::Tensor places = to_tensor(forced_places, device_);
      // To transformers a forced token is certain, while fairseq scores it.
      const at::Tensor kept =
          options_.new_tokens ? normalizers.view(-1).index_select(0, rows) : flat.index_select(0, places);
      logits.index_fill_(0, rows, impossible);
      flat.index_copy_(0, places, kept);
    }
    flat.index_fill_(0, to_tensor(banned_places, device_), impossible);
  }

  /// As [row, 1].
  at::Tensor scores_so_far() const {
    const at::Tensor scores = at::empty({std::ssize(sentences_) * options_.beam, 1}, at::kFloat);
    auto* const values = scores.mutable_data_ptr<float>();
    for_each_row(
        [&](std::int64_t row, const Sentence&, const Hypothesis& beam) { values[row] = beam.score; });
    return upload(scores, device_);
  }

  Continuations draw_continuations(const at::Tensor& log_probs) {
    log_probs.nan_to_num_(impossible, impossible, impossible);
    std::vector<double> uniforms;
    for (Sentence& sentence : sentences_)
      for (std::int64_t beam = 0; beam < options_.beam; ++beam)
        uniforms.push_back(static_cast<double>(sentence.random() >> 11) * 0x1p-53);
    const at::Tensor tokens = draw_tokens(log_probs, uniforms, options_);
    const at::Tensor beam_starts = at::arange(options_.beam, tokens.options()) * log_probs.size(1);
    return {(log_probs.gather(1, tokens) + scores_so_far()).view({-1, options_.beam}),
            tokens.view({-1, options_.beam}) + beam_starts};
  }

  /// Each beam of a constrained sentence also offers its own best token, and those that its phrases want.
  void add_constrained(const at::Tensor& logits, const at::Tensor& normalizers,
                       std::vector<std::vector<Candidate>>& candidates) const {
    const auto best =
        to_candidates(best_continuations(logits, normalizers, scores_so_far(), 1, 1), logits.size(1));
    const at::Tensor log_probs = (logits - normalizers).nan_to_num_(impossible, impossible, impossible).cpu();
    const auto log_prob_at = log_probs.accessor<float, 2>();
    for_each_row([&](std::int64_t row, const Sentence&, const Hypothesis& beam) {
      if (!beam.constraints) return;
      std::vector<Candidate>& own = candidates[row / options_.beam];
      own.push_back({row % options_.beam, best[row].front().token, best[row].front().score});
      for (const Token token : beam.constraints->wanted())
        own.push_back({row % options_.beam, token, log_prob_at[row][token] + beam.score});
    });
    for (std::size_t place = 0; place < sentences_.size(); ++place)
      if (const Beams& beams = sentences_[place].beams; beams.is_constrained())
        candidates[place] = beams.allocate(std::move(candidates[place]));
  }

  void advance(const std::vector<std::vector<Candidate>>& candidates) {
    std::vector<std::int64_t> kept_rows;
    std::vector<std::int64_t> kept_sentences;
    for (std::int64_t place = 0; place < std::ssize(sentences_); ++place) {
      Beams& beams = sentences_[place].beams;
      const std::vector<std::int64_t> parents = beams.advance(candidates[place]);
      if (beams.done()) continue;
      kept_sentences.push_back(place);
      for (const std::int64_t parent : parents) kept_rows.push_back(place * options_.beam + parent);
    }

    for (const auto& decoder : decoders_) {
      decoder->keep_rows(to_tensor(kept_rows, device_));
      if (kept_sentences.size() < sentences_.size())
        decoder->keep_sentences(to_tensor(kept_sentences, at::kCPU));
    }
    if (kept_sentences.size() < sentences_.size()) retire_finished();
  }

  void retire_finished() {
    for (Sentence& sentence : std::exchange(sentences_, {})) {
      if (!sentence.beams.done()) {
        sentences_.push_back(std::move(sentence));
        continue;
      }
      results_[sentence.index] = sentence.beams.take_finished();
      if (results_[sentence.index].empty())
        throw Error(fmt::format("sentence {} has no translation with a finite score", sample_of(sentence).id),
                    Hint(context_.constraints.empty()
                             ? "the weights may hold NaN, or overflow in half precision"
                             : "its constraints may need more tokens, or an n-gram to repeat"));
    }
  }

  std::span<const Model* const> models_;
  const Batch& batch_;
  const SearchOptions& options_;
  const SearchContext& context_;
  at::Device device_;
  std::vector<std::unique_ptr<Decoder>> decoders_;
  /// Those still being searched.
  std::vector<Sentence> sentences_;
  std::vector<std::vector<Hypothesis>> results_;
};

}  // namespace

std::vector<std::vector<Hypothesis>> search(std::span<const Model* const> models, const Batch& batch,
                                            const SearchOptions& options, const SearchContext& context) {
  const at::NoGradGuard no_gradients;
  return Search(models, batch, options, context).run();
}

}  // namespace ckpt::train
