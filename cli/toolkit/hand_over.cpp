#include "hand_over.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <vector>

#include "ckpt/error.h"

namespace ckpt::cli {
namespace {

constexpr auto delegated = std::to_array<Delegated>({
    {"gui", "ckpt-gui", "Explore, compare and shrink checkpoints in a window"},
    {"preprocess", "ckpt-train", "Build dictionaries and binarise text, as fairseq-preprocess does"},
    {"train", "ckpt-train", "Train or finetune, with fairseq-train's flags"},
    {"hydra-train", "ckpt-train", "Train with YAML files and overrides, as fairseq-hydra-train does"},
    {"validate", "ckpt-train", "Compute a checkpoint's validation loss"},
    {"generate", "ckpt-train", "Translate with beam search or sampling"},
    {"interactive", "ckpt-train", "Translate lines of raw text, or go on with them"},
    {"score", "ckpt-train", "Compute the BLEU of translations"},
    {"eval-lm", "ckpt-train", "Compute a language model's perplexity"},
    {"predict", "ckpt-train", "Write the labels that a finetuned RoBERTa predicts"},
});

}  // namespace

void hand_over(int argc, char** argv) {
  for (const auto& [command, program, description] : delegated) {
    if (argc < 2 || argv[1] != command) continue;
    std::error_code ignored;
    std::string path = std::filesystem::read_symlink("/proc/self/exe", ignored).replace_filename(program);
    std::vector<char*> arguments = {path.data()};
    arguments.insert(arguments.end(), argv + (command == "gui" ? 2 : 1), argv + argc + 1);
    ::execv(path.c_str(), arguments.data());
    throw Error(path, fmt::format("`ckpt {}` needs this program ({}); the full archive has it, and `./dev "
                                  "build` makes it, given a conda tool on PATH",
                                  command, std::generic_category().message(errno)));
  }
}

std::span<const Delegated> delegated_commands() { return delegated; }

}  // namespace ckpt::cli
