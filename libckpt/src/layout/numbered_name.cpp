#include "layout/numbered_name.h"

#include <algorithm>

#include "support/strings.h"

namespace ckpt {
namespace {

std::string label_at_end_of(std::string_view text) {
  if (text.ends_with('=') || text.ends_with('_') || text.ends_with('-')) text.remove_suffix(1);
  return lower_case(last_part(text, "-_=#."));
}

}  // namespace

bool names_score(std::string_view key) {
  const std::string lower = lower_case(key);
  const std::vector<std::string_view> words = split(lower, "-_/ .@");
  const auto has_any = [&](std::initializer_list<std::string_view> choices) {
    return std::ranges::any_of(words, [&](std::string_view word) { return is_one_of(word, choices); });
  };
  return !has_any({"scale", "weight", "time", "ratio", "split"}) &&
         has_any({"val",  "valid",    "validation", "dev",        "eval",  "test",   "best",  "loss", "acc",
                  "acc1", "accuracy", "top1",       "prec1",      "score", "metric", "error", "bleu", "f1",
                  "wer",  "cer",      "ppl",        "perplexity", "auc",   "map",    "iou",   "miou", "dice",
                  "psnr", "ssim",     "fid",        "mae",        "mse",   "rmse",   "reward"});
}

NumberedName parse_numbered_name(std::string_view name) {
  constexpr std::string_view digits = "0123456789";
  // The 5 of ".h5" numbers nothing.
  const std::string_view ending = name.ends_with(".h5") ? ".h5" : name.ends_with(".hdf5") ? ".hdf5" : "";
  name.remove_suffix(ending.size());
  NumberedName parsed;
  for (std::size_t at = name.find_first_of(digits); at != name.npos; at = name.find_first_of(digits)) {
    std::size_t end = std::min(name.find_first_not_of(digits, at), name.size());
    const bool has_fraction = name.substr(end).starts_with('.') && name.find_first_of(digits, end) == end + 1;
    if (has_fraction) end = std::min(name.find_first_not_of(digits, end + 1), name.size());
    parsed.pattern += name.substr(0, at);
    const bool is_negative = parsed.pattern.ends_with("=-");
    if (is_negative) parsed.pattern.pop_back();
    const std::string_view number = name.substr(at, end - at);
    const std::string label = label_at_end_of(parsed.pattern);
    const bool is_labelled =
        is_one_of(label, {"epoch", "epochs", "step", "steps", "iter", "iteration", "update", "updates"});
    if (!has_fraction && (is_labelled || !parsed.pattern.ends_with('='))) {
      parsed.counters.push_back(parse_integer(number).value_or(0));
      parsed.is_labelled.push_back(is_labelled);
    } else if (label.empty() || names_score(label)) {
      parsed.score = parse_number(number).value_or(0) * (is_negative ? -1 : 1);
      parsed.score_label = label.empty() ? "score" : label;
    } else {
      parsed.settings.append(number) += ' ';
    }
    parsed.pattern += '#';
    parsed.has_number = true;
    name.remove_prefix(end);
  }
  parsed.pattern.append(name).append(ending);
  return parsed;
}

}  // namespace ckpt
