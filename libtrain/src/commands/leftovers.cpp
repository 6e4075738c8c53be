#include "commands/command.h"

namespace ckpt::train {
namespace {

void declare_shared_leftovers(Options& options) {
  declare_common_leftovers(options);
  const OptionGroup in(options, "", "");
  in.without_effect(
      {"num-workers", "data-buffer-size", "required-seq-len-multiple", "fixed-validation-seed", "ddp-backend",
       "ddp-comm-hook", "distributed-backend", "distributed-num-procs", "nprocs-per-node"},
      Arity::one);
  in.without_effect({"find-unused-parameters", "fast-stat-sync", "broadcast-buffers",
                     "gradient-as-bucket-view", "fix-batches-to-gpus", "ignore-unused-valid-subsets"},
                    Arity::none);
  const std::string_view whole_models = "each process holds a whole model";
  in.unsupported({"pipeline-model-parallel"}, false, whole_models);
  in.unsupported({"pipeline-balance", "pipeline-devices", "pipeline-encoder-balance",
                  "pipeline-encoder-devices", "pipeline-decoder-balance", "pipeline-decoder-devices"},
                 {}, whole_models);
  in.unsupported({"pipeline-chunks"}, 0, whole_models);
  in.unsupported({"shard-id"}, 0);
  in.unsupported({"num-shards", "checkpoint-shard-count"}, 1);
  in.unsupported({"checkpoint-suffix", "max-valid-steps|nval"}, {});

  const OptionGroup dataset(options, "dataset", "Batches");
  dataset.choice("dataset-impl", "", {"mmap", "lazy", "cached"},
                 "not needed, as each file names its own format");
  // fairseq's tasks read these two from a checkpoint.
  dataset.record("dataset_impl", {});
  dataset.record("required_seq_len_multiple", 1);
}

}  // namespace

void declare_common_leftovers(Options& options) {
  const OptionGroup in(options, "", "");
  in.without_effect({"empty-cache-freq", "all-gather-list-size", "plasma-path"}, Arity::one);
  in.without_effect(
      {"profile", "reset-logging", "suppress-crashes", "use-plasma-view", "on-cpu-convert-precision"},
      Arity::none);
  in.unsupported({"user-dir"}, {}, "Python plug-ins cannot be loaded");
  in.unsupported({"wandb-project", "aim-repo"}, {}, "use --tensorboard-logdir or --log-file");
  in.unsupported({"azureml-logging"}, false, "use --tensorboard-logdir or --log-file");
  in.unsupported({"amp"}, false, "use --fp16 or --bf16");
  in.unsupported({"tpu"}, false);
  in.unsupported({"model-parallel-size"}, 1);
  in.unsupported({"quantization-config-path"}, {});
}

void declare_training_leftovers(Options& options) {
  declare_shared_leftovers(options);
  const OptionGroup in(options, "", "");
  in.without_effect({"load-checkpoint-on-all-dp-ranks", "write-checkpoints-asynchronously|save-async"},
                    Arity::none);
  in.without_effect({"character-filters", "character-embedding-dim", "char-embedder-highway-layers"},
                    Arity::one);
  in.unsupported({"use-bmuf", "skip-remainder-batch", "grouped-shuffling", "update-epoch-batch-itr",
                  "update-ordered-indices-seed"},
                 false);
  in.unsupported({"optimizer-overrides"}, {}, "the optimizer's own flags apply on resume");
  in.unsupported({"ema-seed-model"}, {});
  in.unsupported({"save-predictions"}, {}, "`ckpt validate` takes it");
  in.without_effect({"scoring"}, Arity::one);
}

void declare_model_leftovers(Options& options) {
  declare_shared_leftovers(options);
  const OptionGroup in(options, "", "");
  in.without_effect(
      {"bucket-cap-mb", "heartbeat-timeout", "zero-sharding", "distributed-init-method", "distributed-port"},
      Arity::one);
  in.without_effect({"distributed-no-spawn"}, Arity::none);
  in.unsupported({"distributed-rank", "device-id|local_rank|local-rank"}, 0,
                 "choose a GPU with CUDA_VISIBLE_DEVICES");
  in.unsupported({"distributed-world-size"}, 1, "only `ckpt train` runs as several processes");
}

}  // namespace ckpt::train
