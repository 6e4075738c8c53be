#pragma once

#include <string>

#include "checkpoints/saved_run.h"
#include "tasks/task.h"

namespace ckpt::train {

/// The dictionary whose symbols a parameter has rows for, or null.
const Dictionary* dictionary_of(const std::string& name, const Task& task);

/// Compares the checkpoint's vocabularies, if it holds them, with the task's. Where an id has another symbol,
/// it throws, or if `resizes_embeddings` fills `stored.rows`, so that each symbol keeps its own row.
void match_embedding_rows(StoredWeights& stored, const Task& task, bool resizes_embeddings);

}  // namespace ckpt::train
