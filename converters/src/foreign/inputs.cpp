#include <algorithm>

#include "foreign/foreign.h"
#include "model/storages.h"
#include "support/strings.h"

namespace ckpt {
namespace {

bool is_orbax_save(const InputFolder& folder, const std::string& prefix) {
  return folder.has(prefix + "_CHECKPOINT_METADATA") || folder.has(prefix + "_METADATA") ||
         folder.has(prefix + "manifest.ocdbt");
}

/// A manager's folder has a subfolder for each step.
bool is_orbax(const Candidate& candidate) {
  const InputFolder& folder = *candidate.folder;
  if (candidate.file)
    return is_one_of(candidate.path.filename().string(),
                     {"_CHECKPOINT_METADATA", "_METADATA", "manifest.ocdbt"});
  return is_orbax_save(folder, "") || std::ranges::any_of(folder.list(), [&](const std::string& name) {
           return is_orbax_save(folder, name + '/');
         });
}

bool names_tensorflow_data(const std::string& name) { return matches_glob("*.data-[0-9]*-of-*[0-9]", name); }

bool is_tensorflow_checkpoint(const Candidate& candidate) {
  if (!candidate.file) return std::ranges::any_of(candidate.folder->list(), names_tensorflow_data);
  // The index is a table of LevelDB's, whose signature is at its end.
  constexpr std::string_view signature = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
  const std::uint64_t size = candidate.file->size();
  return names_tensorflow_data(candidate.path.filename().string()) ||
         (candidate.path.extension() == ".index" && size >= signature.size() &&
          read_bytes(*candidate.file, size - signature.size(), signature.size()) == signature);
}

bool is_saved_model(const Candidate& candidate) {
  return candidate.is_folder_with("saved_model.pb") ||
         (candidate.path.extension() == ".pb" && candidate.head.starts_with("\x08\x01\x12"));
}

std::optional<Error> refusal_of(const Candidate& candidate) {
  const auto refusal = [](const char* what, const char* next_step) {
    return Error(std::string("it is ") + what + ", which ckpt does not read", Hint{next_step});
  };
  if (candidate.head.size() >= 8 && candidate.head.substr(4, 4) == "TFL3") {
    return refusal("a TFLite model",
                   "convert it with `python -m tf2onnx.convert --tflite FILE --output model.onnx`");
  }
  if (is_saved_model(candidate)) {
    return refusal(
        "a TensorFlow SavedModel",
        "read its variables/variables with tf.train.load_checkpoint, which runs none of the model, and "
        "write them with numpy.savez");
  }
  if (candidate.path.extension() == ".pb" && candidate.head.starts_with('\x0a')) {
    return refusal("a TensorFlow graph", "convert it to ONNX with `python -m tf2onnx.convert --graphdef`");
  }
  if (is_tensorflow_checkpoint(candidate)) {
    return refusal("a TensorFlow checkpoint",
                   "read its variables with tf.train.load_checkpoint, and write them with numpy.savez");
  }
  if (is_orbax(candidate)) {
    return refusal("an Orbax checkpoint",
                   "restore it with Orbax, and write what flax.serialization.to_bytes makes of it");
  }
  return std::nullopt;
}

}  // namespace

bool is_foreign_model(const Candidate& candidate) { return refusal_of(candidate).has_value(); }

Checkpoint refuse_foreign_model(const Candidate& candidate, const ReadOptions&) {
  throw Error(refusal_of(candidate).value());
}

}  // namespace ckpt
