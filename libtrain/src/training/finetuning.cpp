#include "training/finetuning.h"

#include <set>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "host/messages.h"
#include "support/strings.h"

namespace ckpt::train {
namespace {

/// The parameters that a glob matches under any of their tied names, each by its first.
std::set<std::string> matching(const ParameterStore& store, const std::vector<std::string>& globs,
                               std::string_view flag) {
  std::set<std::string> found;
  for (const std::string& glob : globs) {
    bool is_used = false;
    for (const Parameter& parameter : store.parameters()) {
      if (std::ranges::none_of(parameter.names,
                               [&](const std::string& name) { return matches_glob(glob, name); }))
        continue;
      found.insert(parameter.names.front());
      is_used = true;
    }
    if (!is_used) {
      throw Error(fmt::format("{} {} matches no parameter", flag, shell_quote(glob)),
                  Hint{"they have names such as " + store.parameters().back().names.front() +
                       ", and * matches any text"});
    }
  }
  return found;
}

std::string list_of(const std::set<std::string>& names) { return list_some({names.begin(), names.end()}); }

}  // namespace

void freeze(ParameterStore& store, const FinetuningOptions& options, const Resumption* resumption) {
  std::set<std::string> names = matching(store, options.frozen, "--freeze");
  if (resumption && resumption->takes_optimizer) {
    const auto listed = texts_in(resumption->run.root().at("last_optimizer_state/ckpt/frozen"));
    const std::set<std::string> stored(listed.begin(), listed.end());
    if (!names.empty() && names != stored) {
      throw Error(resumption->run.path(),
                  "its optimizer state is that of a run which froze " +
                      (stored.empty() ? "nothing" : list_of(stored)),
                  Hint{"leave out --freeze, or add --reset-optimizer"});
    }
    names = stored;
  }
  if (names.empty()) return;

  std::int64_t count = 0;
  for (Parameter& parameter : store.parameters()) {
    if (!names.contains(parameter.names.front())) continue;
    parameter.frozen = parameter.frozen_by_user = true;
    count += parameter.size;
  }
  if (store.trained_size() == 0) throw Error("--freeze leaves no parameter to train");
  note("{} of {} stay frozen: {}", format_count(count), format_count(store.size(), "parameter"),
       list_of(names));
}

void reinitialize(const ParameterStore& store, const FinetuningOptions& options, Resumption* resumption) {
  const std::set<std::string> names = matching(store, options.fresh, "--reinit");
  if (names.empty()) return;
  if (!resumption) {
    warn("--reinit has no effect without a model to start from");
    return;
  }
  // A job that is started again with its old command must not lose what it has learned.
  if (resumption->is_own_run) {
    note("--reinit has no effect, since the run resumes from {}", resumption->run.path().string());
    return;
  }
  if (resumption->takes_optimizer) {
    throw Error(resumption->run.path(), "--reinit would leave its optimizer state with other weights",
                Hint{"use --finetune-from-model, or add --reset-optimizer"});
  }
  StoredWeights& weights = resumption->run.weights;
  weights.fresh = names;
  for (const Parameter& parameter : store.parameters()) {
    if (!names.contains(parameter.names.front())) continue;
    for (const std::string& name : parameter.names) weights.tensors.erase(name);
  }
  resumption->takes_ema = false;
  note("these start from random values: {}", list_of(names));
}

}  // namespace ckpt::train
