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
#include "search/best_tokens.h"

namespace ckpt::train {
namespace {

constexpr double impossible = -HUGE_VAL;

void allow_only(const at::Tensor& logits, Token token) {
  logits.slice(1, 0, token).fill_(impossible);
  logits.slice(1, token + 1).fill_(impossible);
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
      const at::Tensor logits = step == 0 ? first_logits() : next_logits();
      const at::Tensor normalizers = normalizers_of(logits);
      constrain(logits, step);
      // Twice as many as there are beams, so that enough go on even if every beam also ends.
      advance(options_.samples ? draw_continuations(logits.sub_(normalizers))
                               : best_continuations(logits, normalizers, scores_so_far(), options_.beam,
                                                    2 * options_.beam),
              logits.size(1));
    }
    return std::move(results_);
  }

 private:
  struct Sentence {
    std::size_t index;
    Beams beams;
  };

  template <typename Visit>
  void for_each_row(Visit visit) const {
    std::int64_t row = 0;
    for (const Sentence& sentence : sentences_)
      for (const Hypothesis& beam : sentence.beams.open()) visit(row++, beam);
  }

  /// A sentence's beams start alike, so one row is decoded for them all.
  at::Tensor first_logits() {
    const at::Tensor logits = logits_after(std::vector<std::int64_t>(sentences_.size(), eos_token));
    std::vector<std::int64_t> sentence_of_row;
    for_each_row(
        [&](std::int64_t row, const Hypothesis&) { sentence_of_row.push_back(row / options_.beam); });
    const at::Tensor copies = to_tensor(sentence_of_row, device_);
    for (const auto& decoder : decoders_) decoder->keep_rows(copies);
    return logits.index_select(0, copies);
  }

  at::Tensor next_logits() {
    std::vector<std::int64_t> last_tokens;
    for_each_row([&](std::int64_t, const Hypothesis& beam) {
      last_tokens.push_back(beam.tokens.empty() ? eos_token : beam.tokens.back());
    });
    return logits_after(last_tokens);
  }

  at::Tensor logits_after(std::span<const std::int64_t> last_tokens) {
    const at::Tensor tokens = to_tensor(last_tokens, device_);
    std::vector<at::Tensor> opinions;
    for (std::size_t index = 0; index < models_.size(); ++index) {
      const at::Tensor logits = models_[index]->output().logits(decoders_[index]->advance(tokens));
      opinions.push_back(options_.temperature == 1 ? logits : logits.div_(options_.temperature));
    }
    return opinions.size() == 1 ? opinions.front() : at::stack(opinions).log_softmax(2).logsumexp(0);
  }

  std::optional<Token> forced_token(const Sample& sample, std::int64_t step) const {
    if (step >= max_length_) return eos_token;
    if (step < std::ssize(sample.prefix)) return sample.prefix[step];
    if (step < std::min(options_.reference_prefix, std::ssize(sample.target))) return sample.target[step];
    return std::nullopt;
  }

  void constrain(const at::Tensor& logits, std::int64_t step) const {
    logits.select(1, pad_token).fill_(impossible);
    logits.select(1, unk_token).sub_(options_.unknown_penalty);

    std::vector<std::int64_t> banned;
    for_each_row([&](std::int64_t row, const Hypothesis& beam) {
      if (const auto forced = forced_token(batch_.samples[sentences_[row / options_.beam].index], step))
        return allow_only(logits.narrow(0, row, 1), *forced);
      Tokens tokens =
          options_.unrepeated_ngram > 0 ? repeating_tokens(beam.tokens, options_.unrepeated_ngram) : Tokens();
      if (step < options_.min_length) tokens.push_back(eos_token);
      for (const Token token : tokens) banned.push_back(row * logits.size(1) + token);
    });
    logits.view(-1).index_fill_(0, to_tensor(banned, device_), impossible);
  }

  /// As [row, 1].
  at::Tensor scores_so_far() const {
    const at::Tensor scores = at::empty({std::ssize(sentences_) * options_.beam, 1}, at::kFloat);
    auto* const values = scores.mutable_data_ptr<float>();
    for_each_row([&](std::int64_t row, const Hypothesis& beam) { values[row] = beam.score; });
    return scores.to(device_);
  }

  Continuations draw_continuations(const at::Tensor& log_probs) const {
    log_probs.nan_to_num_(impossible, impossible, impossible);
    // The Gumbel trick, which unlike multinomial() copes with the rows of spent beams.
    const at::Tensor noise = at::empty_like(log_probs).exponential_().clamp_min_(1e-30).log_();
    const at::Tensor tokens = (keep_likeliest(log_probs, options_) - noise).argmax(1, true);
    const at::Tensor beam_starts = at::arange(options_.beam, tokens.options()) * log_probs.size(1);
    return {(log_probs.gather(1, tokens) + scores_so_far()).view({-1, options_.beam}),
            tokens.view({-1, options_.beam}) + beam_starts};
  }

  void advance(const Continuations& candidates, std::int64_t symbols) {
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
