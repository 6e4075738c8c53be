#include "commands.h"
#include "writing.h"

namespace ckpt::cli {

void add_merge(CommandLine& line) {
  const auto transform = [](const Invocation& invocation, Written&) {
    Rewrite base = open_draft(invocation);
    return merge(std::move(base), open_checkpoint(invocation.inputs.back(), invocation.read),
                 invocation.merge, job_progress());
  };
  add_writer(line, "merge", "Bake a LoRA adapter into its base model", transform,
             {.operands = {"BASE ADAPTER", 2, 2}, .in_place = false, .adapter = false})
      .add_option("--scale", line.invocation.merge.scale, "Multiply the LoRA by X (default: 1)")
      ->option_text("X");
}

}  // namespace ckpt::cli
