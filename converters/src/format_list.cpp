#include <array>

#include "container/format.h"
#include "distributed/distributed.h"
#include "folder/folder.h"
#include "gguf/gguf.h"
#include "hdf5/hdf5_files.h"
#include "huggingface/huggingface.h"
#include "models/exports.h"
#include "numpy/numpy_files.h"
#include "pack/pack_format.h"
#include "safetensors/safetensors.h"
#include "torch/torch_file.h"

namespace ckpt {

std::span<const Reader> all_readers() {
  static constexpr auto readers = std::to_array<Reader>({
      {is_pack, read_pack},
      // Before the other folders, because a Trainer's checkpoint may have DeepSpeed's or torch's shards
      // inside it.
      {is_model_folder, read_model_folder},
      {is_distributed_checkpoint, read_distributed_checkpoint},
      {is_deepspeed_folder, read_deepspeed_folder},
      {is_keras_folder, read_keras_folder},
      {is_keras_index, read_keras_index},
      {is_shard_index, read_shard_index},
      {is_gguf, read_gguf},
      {is_hdf5, read_hdf5},
      {is_npy, read_npy},
      {is_npz, read_npz},
      {is_keras_archive, read_keras_archive},
      {is_safetensors, read_safetensors, salvage_safetensors},
      {is_folder_of_tensors, read_model_folder},
      // Last, because it also explains the files that are no checkpoints.
      {[](const Candidate& candidate) { return candidate.file != nullptr; }, read_torch_file,
       salvage_torch_file},
  });
  return readers;
}

std::span<const Writer> all_writers() {
  static constexpr auto writers = std::to_array<Writer>({
      {.name = "torch",
       .extensions = ".pt .pth .bin .ckpt .th .tar",
       .description = "PyTorch",
       .write = write_torch_file},
      {.name = "safetensors",
       .extensions = ".safetensors",
       .description = "safetensors (weights only)",
       .write = write_safetensors,
       .weights_only = true,
       .shards = true},
      {.name = "hdf5",
       .extensions = ".h5 .hdf5 .hdf",
       .description = "HDF5",
       .write = write_hdf5,
       .compresses = true},
      {.name = "npz",
       .extensions = ".npz",
       .description = "NumPy (weights only)",
       .write = write_npz,
       .weights_only = true},
      {.name = "huggingface",
       .description = "Hugging Face model folder",
       .write = write_model_folder,
       .weights_only = true,
       .shards = true,
       .mirrors_folder = true},
      {.name = "fairseq",
       .extensions = ".pt",
       .description = "fairseq checkpoint",
       .write = write_fairseq_file,
       .maps_model = true},
      {.name = "ctranslate2",
       .description = "CTranslate2 model folder",
       .write = export_to_ctranslate2,
       .weights_only = true,
       .quantizes = true,
       .maps_model = true},
      {.name = "gguf",
       .extensions = ".gguf",
       .description = "GGUF, for llama.cpp",
       .write = write_gguf,
       .weights_only = true,
       .maps_model = true},
  });
  return writers;
}

}  // namespace ckpt
