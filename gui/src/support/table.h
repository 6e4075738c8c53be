#pragma once

#include <QTableView>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace ckpt::gui {

/// A read-only table that sorts and filters in the background. Cells are made as they come into view.
class Table : public QTableView {
 public:
  struct Column {
    QString title;
    /// In digits. The columns of width 0 share the rest of the room.
    int width = 0;
    bool is_numeric = false;
  };

  struct Cell {
    std::string text;
    /// What a numeric column sorts by.
    std::optional<double> number;
  };

  /// Its functions run on other threads too, so they must own all that they use.
  struct Rows {
    std::size_t count = 0;
    std::function<Cell(std::size_t row, int column)> cell;
    /// The text in which a filter looks for its words.
    std::function<std::string(std::size_t row)> searchable;
    QString if_empty;
  };

  explicit Table(const std::vector<Column>& columns);

  void show_rows(Rows rows);
  void set_filter(const QString& words);
  /// Which of the given rows is shown there.
  std::size_t row_at(const QModelIndex& index) const;
  /// Invalid if that row is not on show.
  QModelIndex index_of(std::size_t row) const;

 protected:
  void paintEvent(QPaintEvent* event) override;

 private:
  class Model;
  Model* model_;
};

}  // namespace ckpt::gui
