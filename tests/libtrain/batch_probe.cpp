// Prints the batches that a task gives for the flags of `ckpt train`, a JSON object each, so that tests can
// compare them with fairseq's and need no model.

#include <fmt/ranges.h>

#include "ckpt/error.h"
#include "tasks/data_folders.h"
#include "tasks/streaming.h"
#include "training/batch_options.h"

namespace ckpt::train {
namespace {

struct ProbeOptions {
  Options& options;
  TaskFactory open_task = configure_task(options);
  OptionGroup in{options, "common", ""};
  BatchOptions batching{in};
  StreamingOptions streaming{in};
  std::int64_t seed = in.integer("seed", 1, "");
  std::int64_t epoch = in.integer("epoch", 1, "");
  std::string subset = in.text("subset", "train", "");
};

std::string to_json(const TokenMatrix& matrix) {
  std::vector<std::span<const std::int64_t>> rows;
  for (std::int64_t row = 0; row < matrix.rows; ++row)
    rows.push_back(std::span(matrix.tokens).subspan(row * matrix.columns, matrix.columns));
  return fmt::format("{}", rows);
}

void print(const Batch& batch) {
  std::vector<std::int64_t> ids;
  std::vector<std::vector<float>> labels;
  for (const Sample& sample : batch.samples) {
    ids.push_back(sample.id);
    labels.push_back(sample.label);
  }
  std::vector<std::string> inputs;
  for (const TokenMatrix& input : batch.choices.empty() ? std::vector{batch.source} : batch.choices)
    inputs.push_back(to_json(input));
  fmt::println(R"({{"ids": {}, "inputs": [{}], "target": {}, "labels": {}}})", ids, fmt::join(inputs, ", "),
               to_json(batch.target), labels);
}

void run(std::span<const std::string> arguments) {
  Options catalogue = Options::catalogue();
  const ProbeOptions declared{catalogue};
  Options options(CommandLine(arguments, catalogue.declarations()));
  const ProbeOptions flags{options};
  options.finish(catalogue);

  const std::unique_ptr<Task> task = flags.open_task(data_folders(options));
  const bool trains = flags.subset == "train";
  const SplitRequest request{.name = flags.subset,
                             .purpose = trains ? Purpose::training : Purpose::validation,
                             .epoch = flags.epoch,
                             .streams = trains && choose_streaming(flags.streaming, *task, flags.subset)};
  const auto batches =
      open_batches(task->load(request), {flags.batching.limits, flags.seed, flags.epoch, trains, trains});
  while (!batches->done()) print(batches->next());
}

}  // namespace
}  // namespace ckpt::train

int main(int argc, char** argv) {
  try {
    ckpt::train::run(std::vector<std::string>(argv + 1, argv + argc));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
