#include "report/metrics.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ckpt::train {

std::optional<double> find_metric(const Metrics& metrics, std::string_view name) {
  const auto found = std::ranges::find(metrics, name, &Metric::name);
  return found == metrics.end() ? std::nullopt : std::optional(found->value);
}

std::vector<double*> Tally::batch_sums() {
  std::vector<double*> sums{&loss, &nll, &sample_size, &tokens, &sentences, &predicted_tokens, &scored};
  if (correct) sums.push_back(&*correct);
  return sums;
}

Tally& Tally::operator+=(const Tally& other) {
  for (double Tally::* sum :
       {&Tally::loss, &Tally::nll, &Tally::sample_size, &Tally::tokens, &Tally::sentences,
        &Tally::predicted_tokens, &Tally::scored, &Tally::steps, &Tally::seconds})
    this->*sum += other.*sum;
  if (other.correct) correct = correct.value_or(0) + *other.correct;
  if (other.gradient_norm) gradient_norm = gradient_norm.value_or(0) + *other.gradient_norm;
  return *this;
}

Metrics Tally::metrics() const {
  Metrics result;
  if (sample_size > 0)
    result = {{"loss", loss / sample_size / std::numbers::ln2},
              {"nll_loss", nll / (predicted_tokens > 0 ? predicted_tokens : tokens) / std::numbers::ln2}};
  if (predicted_tokens > 0) result.push_back({"ppl", std::exp(nll / predicted_tokens)});
  if (correct && scored > 0) result.push_back({"accuracy", 100 * *correct / scored});
  result.insert(result.end(),
                {{"wps", tokens / seconds}, {"wpb", tokens / steps}, {"bsz", sentences / steps}});
  if (gradient_norm) result.push_back({"gnorm", *gradient_norm / steps});
  return result;
}

}  // namespace ckpt::train
