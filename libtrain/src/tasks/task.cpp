#include "tasks/task.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "ckpt/error.h"
#include "options/alternatives.h"
#include "support/strings.h"
#include "tasks/language_modeling.h"
#include "tasks/masked_lm.h"
#include "tasks/multilingual.h"
#include "tasks/sentence_prediction.h"
#include "tasks/sentence_ranking.h"
#include "tasks/translation.h"

namespace ckpt::train {

TaskFactory configure_task(Options& options) {
  return choose<TaskFactory>({options, "task", "Task"}, "task", "translation", "what to learn",
                             {{"translation", configure_translation},
                              {"translation_multi_simple_epoch", configure_multilingual},
                              {"language_modeling", configure_language_modeling},
                              {"masked_lm", configure_masked_lm},
                              {"sentence_prediction", configure_sentence_prediction},
                              {"sentence_ranking", configure_sentence_ranking}});
}

std::vector<std::filesystem::path> data_folders(Options& options) {
  const std::vector<std::string>& operands = options.operands();
  if (operands.empty()) throw Error("name the data folder that preprocess wrote");
  if (operands.size() > 1)
    throw Error(fmt::format("expected one data folder, or several joined by colons, but got '{}'",
                            fmt::join(operands, "' and '")));
  options.record("task", "data", operands.front());

  std::vector<std::filesystem::path> folders;
  for (const std::string_view folder : split(operands.front(), ":"))
    if (!is_directory(folders.emplace_back(folder)))
      throw Error(folders.back(), "there is no such data folder");
  return folders;
}

}  // namespace ckpt::train
