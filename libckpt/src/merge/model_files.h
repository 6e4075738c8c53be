#pragma once

// What must follow the weights, so that the merged folder loads as the model that was trained.

#include "merge/adapter.h"
#include "merge/base_weights.h"

namespace ckpt {

/// True of a tensor in the head that the adapter's task puts on the base, such as `score.weight`.
bool is_in_task_head(const Adapter& adapter, const BaseWeights& base, const std::string& name);

/// Makes config.json name the class and the number of labels that the adapter's head is for.
void declare_task_head(Rewrite& draft, const Adapter& adapter, BaseWeights& base);

/// True if `shape` is that of the weight with another size of vocabulary.
bool resizes_vocabulary(const BaseWeights& base, const BaseWeight& weight, const Shape& shape);

/// Makes config.json give the new size. Throws if a weight still has the old one.
void declare_vocabulary(Rewrite& draft, BaseWeights& base, std::int64_t before, std::int64_t after);

/// Removes an adapter that lies in the base's folder.
void drop_adapter_files(Rewrite& draft);

/// Takes the tokenizer that was saved beside the adapter. False if there is none.
bool take_tokenizer(Rewrite& draft, const Source& adapter);

}  // namespace ckpt
