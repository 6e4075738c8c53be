#include "search/search.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/stack.h>
#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "ckpt/error.h"

namespace ckpt::train {
namespace {

constexpr double impossible = -HUGE_VAL;

void allow_only(const at::Tensor& log_probs, Token token) {
  log_probs.slice(1, 0, token).fill_(impossible);
  log_probs.slice(1, token + 1).fill_(impossible);
}

/// Rules out all but the tokens that --sampling-topk or --sampling-topp admit.
at::Tensor keep_likeliest(const at::Tensor& log_probs, const SearchOptions& options) {
  if (options.top_k <= 0 && options.top_p <= 0) return log_probs;
  const std::int64_t symbols = log_probs.size(1);
  auto [best, tokens] = log_probs.topk(options.top_k > 0 ? std::min(options.top_k, symbols) : symbols, 1);
  if (options.top_p > 0) best.masked_fill_(best.exp().cumsum(1) - best.exp() >= options.top_p, impossible);
  return at::empty_like(log_probs).fill_(impossible).scatter_(1, tokens, best);
}

class Search {
 public:
  Search(std::span<const Model* const> models, const Batch& batch, const SearchOptions& options,
         std::int64_t max_positions)
      : models_(models),
        batch_(batch),
        options_(options),
        device_(models.front()->device()),
        max_length_(std::min(
            max_positions - 1,
            static_cast<std::int64_t>(options.length_ratio * static_cast<double>(batch.source.columns)) +
                options.length_offset)),
        results_(batch.samples.size()) {
    if (options.min_length > max_length_)
      throw Error(fmt::format("--min-len {} exceeds the longest hypothesis allowed, {}", options.min_length,
                              max_length_));
    for (const Model* model : models) decoders_.push_back(model->start_decoding(batch));
    for (std::size_t index = 0; index < batch.samples.size(); ++index)
      sentences_.push_back({index, Beams(options)});
  }

  std::vector<std::vector<Hypothesis>> run() && {
    for (std::int64_t step = 0; !sentences_.empty(); ++step) {
      const at::Tensor log_probs = next_log_probs();
      constrain(log_probs, step);
      advance(options_.samples ? draw_candidates(log_probs) : best_candidates(log_probs), log_probs.size(1));
    }
    return std::move(results_);
  }

 private:
  struct Sentence {
    std::size_t index;
    Beams beams;
  };

  /// As [sentence, rank]. An index counts through all the tokens of one beam, then those of the next.
  struct Candidates {
    at::Tensor scores;
    at::Tensor indices;
  };

  template <typename Visit>
  void for_each_row(Visit visit) const {
    std::int64_t row = 0;
    for (const Sentence& sentence : sentences_)
      for (const Hypothesis& beam : sentence.beams.open()) visit(row++, beam);
  }

  at::Tensor next_log_probs() {
    std::vector<std::int64_t> last_tokens;
    for_each_row([&](std::int64_t, const Hypothesis& beam) {
      last_tokens.push_back(beam.tokens.empty() ? eos_token : beam.tokens.back());
    });
    const at::Tensor tokens = to_tensor(last_tokens, device_);
    std::vector<at::Tensor> opinions;
    for (std::size_t index = 0; index < models_.size(); ++index) {
      const at::Tensor log_probs = models_[index]->output().log_probs(decoders_[index]->advance(tokens));
      opinions.push_back(options_.temperature == 1 ? log_probs
                                                   : (log_probs / options_.temperature).log_softmax(1));
    }
    return opinions.size() == 1 ? opinions.front()
                                : at::stack(opinions).logsumexp(0) - std::log(opinions.size());
  }

  std::optional<Token> forced_token(const Sample& sample, std::int64_t step) const {
    if (step >= max_length_) return eos_token;
    if (step < std::ssize(sample.prefix)) return sample.prefix[step];
    if (step < std::min(options_.reference_prefix, std::ssize(sample.target))) return sample.target[step];
    return std::nullopt;
  }

  void constrain(const at::Tensor& log_probs, std::int64_t step) const {
    log_probs.nan_to_num_(impossible, impossible, impossible);
    log_probs.select(1, pad_token).fill_(impossible);
    log_probs.select(1, unk_token).sub_(options_.unknown_penalty);

    std::vector<std::int64_t> banned;
    for_each_row([&](std::int64_t row, const Hypothesis& beam) {
      if (const auto forced = forced_token(batch_.samples[sentences_[row / options_.beam].index], step))
        return allow_only(log_probs.narrow(0, row, 1), *forced);
      Tokens tokens =
          options_.unrepeated_ngram > 0 ? repeating_tokens(beam.tokens, options_.unrepeated_ngram) : Tokens();
      if (step < options_.min_length) tokens.push_back(eos_token);
      for (const Token token : tokens) banned.push_back(row * log_probs.size(1) + token);
    });
    log_probs.view(-1).index_fill_(0, to_tensor(banned, device_), impossible);
  }

  /// As [row, 1].
  at::Tensor scores_so_far() const {
    const at::Tensor scores = at::empty({std::ssize(sentences_) * options_.beam, 1}, at::kFloat);
    auto* const values = scores.mutable_data_ptr<float>();
    for_each_row([&](std::int64_t row, const Hypothesis& beam) { values[row] = beam.score; });
    return scores.to(device_);
  }

  /// Twice as many as there are beams, so that enough go on even if every beam also ends.
  Candidates best_candidates(const at::Tensor& log_probs) const {
    const at::Tensor totals = log_probs.add_(scores_so_far()).view({std::ssize(sentences_), -1});
    const auto [scores, indices] = totals.topk(2 * options_.beam, 1);
    return {scores, indices};
  }

  Candidates draw_candidates(const at::Tensor& log_probs) const {
    // The Gumbel trick, which unlike multinomial() copes with the rows of spent beams.
    const at::Tensor noise = at::empty_like(log_probs).exponential_().clamp_min_(1e-30).log_();
    const at::Tensor tokens = (keep_likeliest(log_probs, options_) - noise).argmax(1, true);
    const at::Tensor beam_starts = at::arange(options_.beam, tokens.options()) * log_probs.size(1);
    return {(log_probs.gather(1, tokens) + scores_so_far()).view({-1, options_.beam}),
            tokens.view({-1, options_.beam}) + beam_starts};
  }

  void advance(const Candidates& candidates, std::int64_t symbols) {
    const at::Tensor scores = candidates.scores.cpu();
    const at::Tensor indices = candidates.indices.cpu();
    const auto score_at = scores.accessor<float, 2>();
    const auto index_at = indices.accessor<std::int64_t, 2>();
    std::vector<std::int64_t> kept_rows;
    std::vector<std::int64_t> kept_sentences;
    for (std::int64_t place = 0; place < std::ssize(sentences_); ++place) {
      std::vector<Candidate> own;
      for (std::int64_t rank = 0; rank < scores.size(1); ++rank) {
        const std::int64_t index = index_at[place][rank];
        own.push_back({index / symbols, static_cast<Token>(index % symbols), score_at[place][rank]});
      }
      Beams& beams = sentences_[place].beams;
      const std::vector<std::int64_t> parents = beams.advance(own);
      if (beams.done()) continue;
      kept_sentences.push_back(place);
      for (const std::int64_t parent : parents) kept_rows.push_back(place * options_.beam + parent);
    }

    for (const auto& decoder : decoders_) {
      decoder->keep_rows(to_tensor(kept_rows, device_));
      if (kept_sentences.size() < sentences_.size())
        decoder->keep_sentences(to_tensor(kept_sentences, device_));
    }
    retire_finished();
  }

  void retire_finished() {
    for (Sentence& sentence : std::exchange(sentences_, {})) {
      if (!sentence.beams.done()) {
        sentences_.push_back(std::move(sentence));
        continue;
      }
      results_[sentence.index] = sentence.beams.take_finished();
      if (results_[sentence.index].empty())
        throw Error(
            fmt::format("sentence {} has no translation with a finite score; the weights may hold NaN, or "
                        "overflow in half precision",
                        batch_.samples[sentence.index].id));
    }
  }

  std::span<const Model* const> models_;
  const Batch& batch_;
  const SearchOptions& options_;
  at::Device device_;
  /// Before </s>.
  std::int64_t max_length_;
  std::vector<std::unique_ptr<Decoder>> decoders_;
  /// Those still being searched.
  std::vector<Sentence> sentences_;
  std::vector<std::vector<Hypothesis>> results_;
};

}  // namespace

std::vector<std::vector<Hypothesis>> search(std::span<const Model* const> models, const Batch& batch,
                                            const SearchOptions& options, std::int64_t max_positions) {
  const at::NoGradGuard no_gradients;
  return Search(models, batch, options, max_positions).run();
}

}  // namespace ckpt::train
