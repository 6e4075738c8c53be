#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "preprocess/data_bin.h"
#include "preprocess/example_table.h"

namespace ckpt::train {

enum class LabelKind { classes, regression, answers };

/// How to read tables of labelled examples.
struct TableRequest {
  TableLayout layout;
  LabelKind label_kind = LabelKind::classes;
  /// The classes, in order; otherwise they are those of the training table, by falling count.
  std::optional<std::filesystem::path> label_dictionary;
  /// The number by which the answers name the first option.
  std::int64_t first_answer = 0;
  /// The user has said that the first row is no header.
  bool trusts_first_row = false;
};

/// Reads the request's inputs as tables, and writes the folders of sentence_prediction and sentence_ranking.
/// No file appears until every row has been read without error.
void write_table_bin(const DataBinRequest& request, const TableRequest& tables);

}  // namespace ckpt::train
