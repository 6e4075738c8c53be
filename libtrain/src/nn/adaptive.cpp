#include "nn/adaptive.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <fmt/format.h>

#include <cmath>

#include "ckpt/error.h"
#include "model/literal.h"
#include "nn/layers.h"

namespace ckpt::train {
namespace {

/// The tokens that fall into a band.
struct Members {
  std::vector<std::int64_t> places;
  /// Counted from the band's first.
  std::vector<std::int64_t> symbols;
};

Members members_of(const Band& band, std::span<const std::int64_t> tokens) {
  Members members;
  for (std::int64_t place = 0; place < std::ssize(tokens); ++place) {
    if (tokens[place] < band.first || tokens[place] >= band.first + band.size) continue;
    members.places.push_back(place);
    members.symbols.push_back(tokens[place] - band.first);
  }
  return members;
}

Parameter& add_matrix(const Scope& scope, std::int64_t inputs, std::int64_t outputs) {
  return scope.add("weight", {outputs, inputs}, xavier(inputs, outputs));
}

}  // namespace

std::vector<std::int64_t> read_cutoffs(const OptionGroup& in, const std::string& name,
                                       std::string_view help) {
  const std::optional<std::string> text = in.text(name, help);
  if (!text) return {};
  const Value parsed = parse_literal(*text);
  std::vector<std::int64_t> cutoffs;
  for (const Value& item : parsed.sequence() ? parsed.sequence()->items : std::vector{parsed})
    cutoffs.push_back(item.integer().value_or(0));
  if (cutoffs.empty() || std::ranges::min(cutoffs) <= 0)
    throw Error(fmt::format("{}: expected rising numbers of symbols, such as 20000,60000", flag_of(name)));
  return cutoffs;
}

std::vector<Band> make_bands(std::vector<std::int64_t> cutoffs, std::int64_t symbols, std::int64_t width,
                             double factor, std::string_view flag) {
  if (cutoffs.back() > symbols)
    throw Error(
        fmt::format("{}: {} is beyond the dictionary, which has {} symbols", flag, cutoffs.back(), symbols));
  if (cutoffs.back() < symbols) cutoffs.push_back(symbols);

  std::vector<Band> bands;
  std::int64_t first = 0;
  for (const std::int64_t end : cutoffs) {
    if (end <= first) throw Error(fmt::format("{}: the cutoffs must rise", flag));
    const auto narrowed =
        static_cast<std::int64_t>(static_cast<double>(width) / std::pow(factor, bands.size()));
    if (narrowed == 0)
      throw Error(fmt::format(
          "{}: the words from {} on would have vectors of no width; give fewer cutoffs, or a lower factor",
          flag, first));
    bands.push_back({first, end - first, narrowed});
    first = end;
  }
  return bands;
}

AdaptiveInput::AdaptiveInput(const Scope& scope, std::vector<Band> bands, std::int64_t width)
    : bands_(std::move(bands)) {
  scope.add_marker("_float_tensor", 0);
  for (const Band& band : bands_) {
    const Scope own = scope / "embeddings" / std::to_string(parts_.size());
    Init rows = unit_rows(band.width);
    if (band.first == 0 && band.size > pad_token) rows.zero_row = pad_token;
    parts_.push_back(
        {(own / "0").add("weight", {band.size, band.width}, rows), add_matrix(own / "1", band.width, width)});
  }
}

at::Tensor AdaptiveInput::operator()(std::span<const std::int64_t> tokens) const {
  const at::Device device = parts_.front().table.value.device();
  std::vector<at::Tensor> vectors;
  std::vector<std::int64_t> rows(tokens.size());
  std::int64_t row = 0;
  for (std::size_t band = 0; band < bands_.size(); ++band) {
    const auto [places, symbols] = members_of(bands_[band], tokens);
    if (places.empty()) continue;
    for (const std::int64_t place : places) rows[place] = row++;
    const at::Tensor narrow =
        embed(parts_[band].table.value, to_tensor(symbols, device), band == 0 ? pad_token : -1);
    vectors.push_back(train::linear(narrow, parts_[band].widening.value, {}));
  }
  return at::cat(vectors).index_select(0, to_tensor(rows, device));
}

AdaptiveSoftmax::AdaptiveSoftmax(const Scope& scope, std::vector<Band> bands, double dropout, Ties ties)
    : bands_(std::move(bands)), dropout_(dropout), transposes_(ties.input && ties.shares_projections) {
  const std::int64_t width = bands_.front().width;
  const std::int64_t tail_count = std::ssize(bands_) - 1;
  const Scope head = scope / "head";
  scope.add_integer_marker("version", 1);
  if (ties.input) {
    head.add_marker("_float_tensor", 0);
    head_ = {&(head / "word_proj").tie("weight", ties.input->part(0).table),
             &add_matrix(head / "class_proj", width, tail_count)};
  } else {
    head_ = {&add_matrix(head, width, bands_.front().size + tail_count)};
  }

  for (std::size_t index = 1; index < bands_.size(); ++index) {
    const Band& band = bands_[index];
    const Scope tail = scope / "tail" / std::to_string(index - 1);
    tails_.push_back({transposes_ ? (tail / "0").tie("weight", ties.input->part(index).widening)
                                  : add_matrix(tail / "0", width, band.width),
                      ties.input ? (tail / "2").tie("weight", ties.input->part(index).table)
                                 : add_matrix(tail / "2", band.width, band.size)});
  }
}

at::Tensor AdaptiveSoftmax::head_weight() const {
  return head_.size() == 1 ? head_[0]->value : at::cat({head_[0]->value, head_[1]->value});
}

at::Tensor AdaptiveSoftmax::narrowed(const Tail& tail, const at::Tensor& features, double dropout) const {
  return train::linear(features, transposes_ ? tail.narrowing.value.t() : tail.narrowing.value, {},
                       {.dropout = dropout});
}

TokenLoss AdaptiveSoftmax::loss(const at::Tensor& features, std::span<const std::int64_t> targets,
                                double /*smoothing*/, Mode mode) const {
  const at::Device device = features.device();
  std::vector<Members> members;
  std::vector<std::int64_t> head_targets(targets.begin(), targets.end());
  for (std::size_t index = 0; index < tails_.size(); ++index) {
    for (const std::int64_t place : members.emplace_back(members_of(bands_[index + 1], targets)).places)
      head_targets[place] = bands_.front().size + static_cast<std::int64_t>(index);
  }

  const at::Tensor dropped = train::dropout(features, dropout_, mode);
  TokenLoss total = projected_cross_entropy(dropped, head_weight(), {}, to_tensor(head_targets, device), 0);
  for (std::size_t index = 0; index < tails_.size(); ++index) {
    if (members[index].places.empty()) continue;
    const at::Tensor places = to_tensor(members[index].places, device);
    const at::Tensor inputs =
        narrowed(tails_[index], dropped.index_select(0, places), in_mode(dropout_, mode));
    const auto [loss, nll] = projected_cross_entropy(inputs, tails_[index].table.value, {},
                                                     to_tensor(members[index].symbols, device), 0);
    total = {total.loss + loss, total.nll.index_add(0, places, nll)};
  }
  return total;
}

std::int64_t AdaptiveSoftmax::working_bytes(std::int64_t tokens) const {
  // Every band keeps its table's gradient, while their logits take turns.
  std::int64_t gradients = 0;
  std::int64_t logits = 0;
  for (const Band& band : bands_) {
    gradients += loss_bytes(0, band.size, band.width);
    logits = std::max(logits, loss_bytes(tokens, band.size, 0));
  }
  const Band& head = bands_.front();
  const std::int64_t joined_head = head_.size() > 1 ? loss_bytes(0, head.size, head.width) : 0;
  return gradients + joined_head + std::max(logits, joined_head) + 2 * loss_bytes(tokens, 1, head.width);
}

at::Tensor AdaptiveSoftmax::logits(const at::Tensor& features) const {
  const std::int64_t words = bands_.front().size;
  const at::Tensor head = train::linear(features, head_weight(), {}).log_softmax(1, at::kFloat);
  std::vector<at::Tensor> parts{head.slice(1, 0, words)};
  for (const Tail& tail : tails_) {
    const at::Tensor within =
        train::linear(narrowed(tail, features, 0), tail.table.value, {}).log_softmax(1, at::kFloat);
    parts.push_back(within + head.narrow(1, words + std::ssize(parts) - 1, 1));
  }
  return at::cat(parts, 1);
}

}  // namespace ckpt::train
