// Reads token ids, one text a line, and writes a masked language model's fp32 logits for all of them, the
// longest text first. No command prints these. It takes the operand and the --path of `ckpt validate`.

#include <iostream>
#include <iterator>
#include <sstream>

#include "commands/trained_models.h"
#include "tasks/data_folders.h"

namespace ckpt::train {
namespace {

struct Probe {
  Options& options;
  TrainedModels checkpoints{options};
  TaskFactory open_task = configure_task(options);
};

Batch read_batch() {
  std::vector<Sample> samples;
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream ids(line);
    const Tokens tokens{std::istream_iterator<Token>(ids), {}};
    samples.push_back({.source = tokens, .target = tokens});
  }
  return collate(std::move(samples), {.source_left = false});
}

void print_logits(const std::vector<std::string>& arguments) {
  Options catalogue = Options::catalogue();
  const Probe declarations{catalogue};
  Options options(CommandLine(arguments, catalogue.declarations()));
  Probe probe{options};
  const auto task = probe.open_task(data_folders(options));
  const auto models = probe.checkpoints.load(*task, {});
  const Model& model = *models.front();
  const at::Tensor logits = model.output().logits(model.features(read_batch(), Mode::evaluation));
  std::cout.write(static_cast<const char*>(logits.const_data_ptr()),
                  static_cast<std::streamsize>(logits.nbytes()));
}

}  // namespace
}  // namespace ckpt::train

int main(int count, char** arguments) try {
  ckpt::train::print_logits({arguments + 1, arguments + count});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
