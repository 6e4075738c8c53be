#include "ckpt/diff.h"
#include "ckpt/surgery.h"
#include "converters/formats.h"
#include "converters/models.h"
#include "converters/verify.h"
#include "flax/flax_file.h"
#include "io/foreign_files.h"
#include "io/tar_reader.h"
#include "layout/shard_names.h"
#include "model/graph.h"
#include "model/views.h"
#include "onnx/onnx_file.h"
#include "pickles/pickle_file.h"
#include "support/strings.h"
#include "targets.h"
#include "torch/containers.h"
#include "torch/dialect.h"

namespace ckpt::fuzz {
namespace {

void open_and_exercise(const std::filesystem::path& path) {
  Checkpoint checkpoint;
  try {
    // A fuzzer cannot forge checksums, so they would stop nearly every input at the door.
    checkpoint = open_checkpoint(path, {.verify_checksums = false});
  } catch (const Error& error) {
    expect(error.names_file(), "an error names its file");
    return;
  }
  exercise(checkpoint);
}

void read_file(std::string_view input) { open_and_exercise(put("input", input)); }

void read_verify_and_recover(std::string_view input) {
  const std::filesystem::path path = put("input", input);
  attempt([&] { verify(path); });
  attempt([&] { save(recover(path).rewrite, scratch_folder() / "recovered.pt", {.dry_run = true}); });
  open_and_exercise(path);
}

void read_if(bool (*detect)(const Candidate&), std::string_view input) {
  if (detect({.head = std::string(input.substr(0, head_bytes))})) read_file(input);
}

/// With a file of external data beside it, and a model that it may be the export of.
void onnx_model(std::string_view input) {
  put("data", std::string(256, '<'));
  read_if(is_onnx, input);
  Checkpoint exported = open_checkpoint(scratch_folder() / "input");
  Dict state;
  for (const auto& [name, shape] : {std::pair<const char*, Shape>("conv.weight", {2, 1, 2}),
                                    {"fc.weight", {2, 3}},
                                    {"fc.bias", {2}},
                                    {"norm.running_mean", {2}},
                                    {"norm.running_var", {2}},
                                    {"rnn.weight_ih_l0", {4, 2}}})
    state.set(name,
              make_tensor(DType::float32, shape, make_storage(std::string(4 * element_count(shape), '?'))));
  Checkpoint model{std::make_shared<CycleCollector>(), std::move(state)};
  align_layouts(model, exported);
  diff(model, exported);
}

/// A pickle with no container around it. Each storage that it declares is there.
void pickle(std::string_view input) {
  Checkpoint checkpoint{std::make_shared<CycleCollector>()};
  TorchDialect dialect;
  Cursor cursor(make_storage(std::string(input)));
  checkpoint.root = unpickle(cursor, dialect, checkpoint);
  for (const auto& [key, storage] : dialect.storages()) {
    if (storage->size() > 1 << 16) return;
    std::string bytes(storage->size(), '\0');
    for (std::size_t at = 0; at < bytes.size(); ++at) bytes[at] = static_cast<char>(at * 37 + key.size());
    storage->supply(make_storage(std::move(bytes)));
  }
  exercise(checkpoint);
}

/// The files of a sharded checkpoint, each as the mark, its name, a line feed and its bytes.
void folder(std::string_view input) {
  constexpr std::string_view mark = "<<file>>";
  std::filesystem::create_directory(scratch_folder() / "input");
  for (std::size_t at = input.rfind(mark); at != input.npos; at = input.rfind(mark)) {
    const std::string_view file = input.substr(at + mark.size());
    const std::string_view name = file.substr(0, file.find('\n'));
    const std::string_view subfolder = name.substr(0, name.rfind('/'));
    const bool is_in_rank = subfolder != name && names_megatron_rank(subfolder);
    if (is_in_rank) {
      std::error_code ignored;
      std::filesystem::create_directory(scratch_folder() / "input" / subfolder, ignored);
    }
    if (name.size() < file.size() && (is_in_rank || !contains(name, "/")))
      put("input/" + std::string(name), file.substr(name.size() + 1));
    input = input.substr(0, at);
  }
  open_and_exercise(scratch_folder() / "input");
}

}  // namespace

std::vector<Target> checkpoint_targets() {
  // Each keeps to its own signature, so that its time goes to its own parser.
  return {
      {"pickle", pickle},
      {"zip",
       [](std::string_view input) {
         if (input.starts_with("PK")) read_verify_and_recover(input);
       }},
      {"legacy",
       [](std::string_view input) {
         if (starts_like_legacy(input)) read_verify_and_recover(input);
       }},
      {"tar",
       [](std::string_view input) {
         if (starts_like_tar(input)) read_file(input);
       }},
      {"safetensors",
       [](std::string_view input) {
         if (input.find('{') == 8) read_file(input);
       }},
      {"npy",
       [](std::string_view input) {
         if (input.starts_with("\x93NUMPY")) read_file(input);
       }},
      {"gguf",
       [](std::string_view input) {
         if (input.starts_with("GGUF")) read_file(input);
       }},
      {"arrays", [](std::string_view input) { read_if(is_pickle, input); }},
      {"flax", [](std::string_view input) { read_if(is_flax, input); }},
      {"onnx", onnx_model},
      {"folder", folder},
  };
}

}  // namespace ckpt::fuzz
