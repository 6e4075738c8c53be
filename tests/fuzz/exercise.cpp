#include <algorithm>

#include "ckpt/config.h"
#include "ckpt/diff.h"
#include "ckpt/surgery.h"
#include "converters/formats.h"
#include "model/graph.h"
#include "targets.h"

namespace ckpt::fuzz {
namespace {

/// False if shared references or repeating views make it large. Those have tests of their own, at the limits,
/// and would take all of a fuzzer's time.
bool is_small(const Value& root) {
  std::int64_t budget = 20'000;
  std::vector<const void*> open;
  const std::function<void(Value&)> enter = [&](const Value& value) {
    if (--budget < 0 || !is_container(value) || std::ranges::count(open, value.identity()) > 0) return;
    if (const Tensor* tensor = value.tensor())
      budget -= static_cast<std::int64_t>(std::max(tensor->byte_count(), tensor->storage->size()) / 64);
    open.push_back(value.identity());
    for_each_child(value, enter);
    open.pop_back();
  };
  Value start = root;
  enter(start);
  return budget >= 0;
}

void analyse(const Checkpoint& checkpoint) {
  const Inspection report = inspect(checkpoint, {.hashes = true, .statistics = true});
  std::uint64_t total = report.overhead_bytes;
  for (const SectionSize& section : report.sections) total += section.bytes;
  expect(total == report.file_bytes, "the sections sum to the file");
  expect(checkpoint.source.bytes == 0 || total == checkpoint.source.bytes, "the file's size is its true one");
  for (const Setting& setting : configuration(checkpoint).all) repr(setting.value);
}

void write_and_compare(const Checkpoint& checkpoint, const RewriteOptions& options, const char* name) {
  const SaveReport report = save(rewrite(checkpoint, options), scratch_folder() / name);
  Checkpoint copy;
  try {
    copy = open_checkpoint(report.path);
  } catch (const Error& error) {
    // Spelling a tensor out takes a few levels.
    expect(std::string_view(error.what()).find("nested deeper") != std::string_view::npos,
           std::string("what was written opens: ") + error.what());
    return;
  }
  expect(copy.source.bytes == report.output_bytes, "the reported size is the written one");
  const Difference difference = diff(checkpoint, copy, {.all = true});
  std::int64_t total = 0;
  for (const Share& cause : difference.causes) total += cause.bytes;
  expect(total == static_cast<std::int64_t>(difference.bytes_after - difference.bytes_before),
         "the causes sum to the difference");
}

void plan(Rewrite draft, const char* name) {
  save(std::move(draft), scratch_folder() / name, {.dry_run = true});
}

}  // namespace

void exercise(const Checkpoint& checkpoint) {
  if (!is_small(checkpoint.root) || !is_small(checkpoint.source.metadata)) return;
  attempt([&] { analyse(checkpoint); });
  attempt([&] { write_and_compare(checkpoint, shrink_options(), "small.pt"); });
  if (all_records(checkpoint.root).empty()) return;
  attempt([&] { write_and_compare(checkpoint, {}, "copy.safetensors"); });
  attempt([&] { plan(rewrite(checkpoint, {.use_ema = true}), "ema.npz"); });
  attempt([&] { plan(rewrite(checkpoint, {.weights_only = true}), "plain.h5"); });
  attempt([&] { plan(begin_rewrite(checkpoint), "copy.gguf"); });
  attempt([&] { plan(average(std::array{checkpoint, checkpoint}), "mean.npz"); });
  attempt([&] { edit(checkpoint, {.drop = {"*bias"}, .add_prefix = "new."}); });
  attempt([&] { edit(checkpoint, {.settings = {{"lr", "1"}}}); });
  attempt([&] { edit(checkpoint, {.extract = {"*"}}); });
}

}  // namespace ckpt::fuzz
