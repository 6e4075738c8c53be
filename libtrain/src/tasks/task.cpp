#include "tasks/task.h"

#include "options/alternatives.h"
#include "tasks/language_modeling.h"
#include "tasks/masked_lm.h"
#include "tasks/multilingual.h"
#include "tasks/round_robin.h"
#include "tasks/sentence_prediction.h"
#include "tasks/sentence_ranking.h"
#include "tasks/translation.h"

namespace ckpt::train {

TaskFactory configure_task(Options& options) {
  return choose<TaskFactory>({options, "task", "Task"}, "task", "translation", "what to learn",
                             {{"translation", configure_translation},
                              {"translation_from_pretrained_bart", configure_mbart_translation},
                              {"multilingual_translation", configure_round_robin},
                              {"translation_multi_simple_epoch", configure_multilingual},
                              {"language_modeling", configure_language_modeling},
                              {"masked_lm", configure_masked_lm},
                              {"sentence_prediction", configure_sentence_prediction},
                              {"sentence_ranking", configure_sentence_ranking}});
}

}  // namespace ckpt::train
