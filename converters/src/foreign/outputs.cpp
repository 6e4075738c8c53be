#include <fmt/format.h>

#include "ckpt/warning.h"
#include "foreign/foreign.h"
#include "support/strings.h"

namespace ckpt {

void refuse_false_format(const Source& source, const std::filesystem::path& path,
                         const SaveOptions& options) {
  const Hint other_name{"give -o a name that ends in .safetensors or .pt"};
  const bool is_read_only = is_one_of(source.format, {"onnx", "flax", "pickle", "joblib", "paddle"});
  if (is_read_only && options.in_place) throw Error(path, "ckpt does not write " + source.format, other_name);
  const std::string extension = lower_case(path.extension().string());
  // A file that has such a name already is no more misnamed for being replaced.
  if (!options.in_place &&
      is_one_of(extension, {".onnx", ".msgpack", ".joblib", ".pdparams", ".tflite", ".pb"}))
    throw Error(path, fmt::format("ckpt writes no {} files", extension), other_name);
  if (is_read_only && is_one_of(options.format, {"huggingface", "fairseq", "ctranslate2", "gguf"})) {
    throw Error(
        source.path,
        fmt::format("--to {} needs PyTorch's names and axes, and this is {}", options.format, source.format),
        Hint{"`ckpt fit` puts its weights into a model that has them"});
  }
}

void warn_of_lost_graph(Rewrite& draft) {
  Source& source = draft.checkpoint.source;
  if (source.format != "onnx") return;
  draft.warnings.push_back(
      coded("left_out",
            "the output has the tensors and not the ONNX graph, so no runtime can run it; keep the input"));
  // The summary of the graph goes with it.
  if (!source.metadata.dict()) return;
  source.metadata = *source.metadata.dict();
  source.metadata.dict()->erase("onnx");
}

}  // namespace ckpt
