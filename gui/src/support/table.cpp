#include "support/table.h"

#include <QHeaderView>
#include <QPainter>
#include <cmath>
#include <limits>
#include <numeric>

#include "support/text.h"
#include "support/widgets.h"

namespace ckpt::gui {

class Table::Model : public QAbstractTableModel {
 public:
  Model(std::vector<Column> columns, QObject* owner)
      : QAbstractTableModel(owner), columns_(std::move(columns)) {}

  void set_rows(Rows rows) {
    rows_ = std::move(rows);
    keys_.clear();
    sort(sort_column_, sort_order_);
  }

  void set_filter(const QString& words) {
    filter_ = Filter(words);
    refilter();
  }

  std::size_t row_at(const QModelIndex& index) const { return visible_.at(index.row()); }
  QString why_empty() const { return rows_.count == 0 ? rows_.if_empty : "Nothing matches the filter."; }

  int rowCount(const QModelIndex& parent) const override {
    return parent.isValid() ? 0 : static_cast<int>(visible_.size());
  }
  int columnCount(const QModelIndex& parent) const override {
    return parent.isValid() ? 0 : static_cast<int>(columns_.size());
  }

  QVariant data(const QModelIndex& index, int role) const override {
    if (role == Qt::TextAlignmentRole) return alignment_of(index.column());
    if (role != Qt::DisplayRole && role != Qt::ToolTipRole) return {};
    const QString text = shown(rows_.cell(visible_[index.row()], index.column()).text);
    return role == Qt::DisplayRole ? text : plain_tooltip(text);
  }

  QVariant headerData(int section, Qt::Orientation orientation, int role) const override {
    if (orientation != Qt::Horizontal) return {};
    if (role == Qt::TextAlignmentRole) return alignment_of(section);
    return role == Qt::DisplayRole ? columns_[section].title : QVariant();
  }

  /// Column -1 is the order in which the rows were given.
  void sort(int column, Qt::SortOrder order) override {
    sort_column_ = column;
    sort_order_ = order;
    sorted_.resize(rows_.count);
    std::iota(sorted_.begin(), sorted_.end(), 0);
    if (column >= 0) {
      std::vector<Cell> cells;
      cells.reserve(rows_.count);
      for (const std::size_t row : sorted_) cells.push_back(rows_.cell(row, column));
      std::ranges::stable_sort(sorted_, [&](std::size_t left, std::size_t right) {
        if (order == Qt::DescendingOrder) std::swap(left, right);
        return columns_[column].is_numeric ? rank_of(cells[left]) < rank_of(cells[right])
                                           : natural_less(cells[left].text, cells[right].text);
      });
    }
    refilter();
  }

 private:
  /// Blanks sort below every number, and NaN above.
  static double rank_of(const Cell& cell) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    return !cell.number ? -infinity : std::isnan(*cell.number) ? infinity : *cell.number;
  }

  QVariant alignment_of(int column) const {
    return (Qt::AlignVCenter | (columns_[column].is_numeric ? Qt::AlignRight : Qt::AlignLeft)).toInt();
  }

  void refilter() {
    beginResetModel();
    visible_ = sorted_;
    if (!filter_.is_empty()) {
      while (keys_.size() < rows_.count) keys_.push_back(Filter::key_for(rows_.searchable(keys_.size())));
      std::erase_if(visible_, [&](std::size_t row) { return !filter_.matches(keys_[row]); });
    }
    endResetModel();
  }

  std::vector<Column> columns_;
  Rows rows_;
  Filter filter_;
  int sort_column_ = -1;
  Qt::SortOrder sort_order_ = Qt::AscendingOrder;
  std::vector<std::string> keys_;
  std::vector<std::size_t> sorted_;
  std::vector<std::size_t> visible_;
};

Table::Table(const std::vector<Column>& columns) : model_(new Model(columns, this)) {
  setModel(model_);
  setFrameShape(NoFrame);
  setShowGrid(false);
  setWordWrap(false);
  setAlternatingRowColors(true);
  setSelectionBehavior(SelectRows);
  setSelectionMode(SingleSelection);
  setTabKeyNavigation(false);
  setTextElideMode(Qt::ElideMiddle);
  verticalHeader()->hide();
  verticalHeader()->setDefaultSectionSize(fontMetrics().height() + 7);

  QHeaderView* header = horizontalHeader();
  header->setHighlightSections(false);
  header->setSortIndicator(-1, Qt::AscendingOrder);
  header->setSortIndicatorClearable(true);
  setSortingEnabled(true);
  setHorizontalScrollMode(ScrollPerPixel);
  const bool only_first_fills =
      columns.front().width == 0 && std::ranges::count(columns, 0, &Column::width) == 1;
  for (int index = 0; index < std::ssize(columns); ++index) {
    header->resizeSection(index, columns[index].width * fontMetrics().horizontalAdvance('0'));
    if (columns[index].width == 0 && !only_first_fills)
      header->setSectionResizeMode(index, QHeaderView::Stretch);
  }
  if (only_first_fills) fill_with_first_column(header);
}

void Table::show_rows(Rows rows) { model_->set_rows(std::move(rows)); }

void Table::set_filter(const QString& words) { model_->set_filter(words); }

std::size_t Table::row_at(const QModelIndex& index) const { return model_->row_at(index); }

void Table::paintEvent(QPaintEvent* event) {
  QTableView::paintEvent(event);
  if (model_->rowCount({}) > 0) return;
  QPainter painter(viewport());
  painter.setPen(palette().color(QPalette::PlaceholderText));
  painter.drawText(viewport()->rect(), Qt::AlignCenter, model_->why_empty());
}

}  // namespace ckpt::gui
