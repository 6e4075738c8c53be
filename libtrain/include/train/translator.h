#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "train/host.h"
#include "train/settings.h"
#include "train/translation.h"

namespace ckpt::train {

/// A model that stays loaded, and translates raw text or goes on with it. Failures are thrown as ckpt::Error.
class Translator {
 public:
  /// Takes the settings of `ckpt interactive`, such as {{"path", "model.pt"}, {"beam", 4}}. The host gets its
  /// warnings, and must outlive it.
  Translator(const Settings& settings, Host& host);
  /// The same, with warnings on standard error.
  explicit Translator(const Settings& settings);
  Translator(Translator&&) noexcept;
  Translator& operator=(Translator&&) noexcept;
  ~Translator();

  /// For each line, its `nbest` translations, best first. A line that `skip-invalid-size-inputs-valid-test`
  /// skips has none. Calls from several threads take turns.
  std::vector<std::vector<Translation>> translate(std::span<const std::string> lines);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ckpt::train
