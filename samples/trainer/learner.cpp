// learner DATA-BIN SAVE-DIR: trains a small translation model, then translates its standard input.
#include <train/train.h>
#include <train/translator.h>

#include <exception>
#include <iostream>
#include <string>
#include <vector>

namespace {

/// Shows each validation, and stops once the model is good enough.
class Watcher : public ckpt::train::Host {
 public:
  void on_event(const ckpt::train::Event& event) override {
    if (event.kind != "valid") return;
    const double loss = ckpt::train::find_metric(event.metrics, "loss").value_or(0);
    std::cerr << "validation loss " << loss << '\n';
    is_good_enough_ = loss < 0.1;
  }

  bool should_stop() override { return is_good_enough_; }

 private:
  bool is_good_enough_ = false;
};

void learn_and_translate(const std::string& data, const std::string& folder) {
  const ckpt::train::Settings settings{{"data", data},
                                       {"save-dir", folder},
                                       {"arch", "transformer_tiny"},
                                       {"optimizer", "adam"},
                                       {"lr", 3e-3},
                                       {"max-tokens", 400},
                                       {"max-epoch", 30},
                                       {"no-epoch-checkpoints", true},
                                       {"distributed-world-size", 1}};
  Watcher watcher;
  const ckpt::train::TrainResult result = ckpt::train::train(settings, watcher);
  std::cerr << "trained for " << result.updates << " updates\n";

  ckpt::train::Translator translator({{"data", data}, {"path", folder + "/checkpoint_best.pt"}, {"beam", 4}});
  std::vector<std::string> lines;
  for (std::string line; std::getline(std::cin, line);) lines.push_back(line);
  for (const auto& translations : translator.translate(lines)) std::cout << translations.front().text << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  try {
    learn_and_translate(argv[1], argv[2]);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
