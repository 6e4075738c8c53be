#include "pickles/pickle_file.h"

#include <fmt/format.h>

#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "layout/recognise.h"
#include "model/graph.h"
#include "pickle/instructions.h"
#include "pickles/array_dialect.h"
#include "pickles/paddle.h"
#include "pickles/zlib_stream.h"
#include "torch/containers.h"

namespace ckpt {
namespace {

/// Protocols 0 and 1 have no header, but Python memoizes a container as soon as it has made one.
bool starts_like_old_pickle(const std::string& head) {
  if (head.find_first_of("(}]c") != 0) return false;
  Cursor cursor(make_storage(head));
  try {
    Instruction step{Op::mark};
    while (step.op != Op::binput && step.op != Op::stop) step = read_instruction(cursor, 0);
    // Python 2's cPickle counts from 1.
    return step.op == Op::binput && step.integer <= 1;
  } catch (const Error&) {
    return false;
  }
}

bool starts_like_pickle(const std::string& head) {
  if (starts_like_legacy(head)) return false;
  // A stump may be what is left of one of PyTorch's older files.
  const bool is_stump = head.size() < 32 && !head.ends_with('.');
  return !is_stump && head[0] == '\x80' ? head[1] >= 2 && head[1] <= 5 : starts_like_old_pickle(head);
}

/// What mappings and lists hold is anybody's to load, and so becomes tensors, as an npz's arrays do. An
/// object's own code expects NumPy's arrays.
void make_arrays_tensors(const Value& root) {
  std::unordered_set<const void*> seen;
  std::vector<Value> pending = {root};
  while (!pending.empty()) {
    const Value next = std::move(pending.back());
    pending.pop_back();
    if (TensorRecord* record = next.record(); record && record->kind == TensorRecord::Kind::numpy) {
      *record = {.tensor = record->tensor};
    } else if ((is_mapping(next) || next.sequence()) && seen.insert(next.identity()).second) {
      for_each_child(next, [&](const Value& child) { pending.push_back(child); });
    }
  }
  for (TensorRecord* record : all_records(root)) {
    if (record->kind == TensorRecord::Kind::numpy && !numpy_description(record->tensor.dtype))
      *record = {.tensor = record->tensor};
  }
}

}  // namespace

bool is_pickle(const Candidate& candidate) {
  return starts_like_pickle(candidate.head) || starts_like_pickle(zlib_head(candidate.head));
}

Checkpoint read_pickle(const Candidate& candidate, const ReadOptions&) {
  Checkpoint checkpoint = checkpoint_from(*candidate.file, "pickle");
  const bool is_compressed = !starts_like_pickle(candidate.head);
  Cursor cursor(is_compressed ? open_zlib_stream(candidate.file) : candidate.file);
  ArrayDialect dialect(cursor, checkpoint);
  try {
    checkpoint.root = unpickle(cursor, dialect, checkpoint);
  } catch (const Truncated&) {
    throw Truncated(
        fmt::format("truncated after {} bytes, inside its pickle", format_count(checkpoint.source.bytes)),
        Hint{"copy it again"});
  }
  if (cursor.remaining() > 0) {
    const std::string rest = format_count(cursor.remaining(), "byte");
    if (!holds_tensors(checkpoint.root))
      throw Error(
          fmt::format("its first pickle holds no arrays, and ckpt does not read the {} after it", rest));
    checkpoint.source.warnings.push_back(coded("unread", "left out: " + rest + " after its first pickle"));
  }
  if (is_compressed || dialect.met_joblib_array()) checkpoint.source.format = "joblib";
  tidy_paddle_state(checkpoint);
  make_arrays_tensors(checkpoint.root);
  return checkpoint;
}

}  // namespace ckpt
