#include "support/table.h"

#include <QHeaderView>
#include <QPainter>
#include <cmath>
#include <limits>

#include "support/job.h"
#include "support/text.h"
#include "support/widgets.h"

namespace ckpt::gui {
namespace {

using RowOrder = std::vector<std::size_t>;

/// Blanks sort below every number, and NaN above.
double rank_of(const Table::Cell& cell) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  return !cell.number ? -infinity : std::isnan(*cell.number) ? infinity : *cell.number;
}

}  // namespace

struct TableQuery {
  Filter filter;
  /// Column -1 is the order in which the rows were given.
  int column = -1;
  bool is_numeric = false;
  bool descends = false;

  RowOrder arrange(const Table::Rows& rows, Progress& progress) const {
    RowOrder order;
    std::vector<Table::Cell> cells(column < 0 ? 0 : rows.count);
    for (std::size_t row = 0; row < rows.count; ++row) {
      progress.advance(0);
      if (!filter.is_empty() && !filter.matches({rows.searchable(row)})) continue;
      order.push_back(row);
      if (column >= 0) cells[row] = rows.cell(row, column);
    }
    if (column < 0) return order;
    std::ranges::stable_sort(order, [&](std::size_t left, std::size_t right) {
      if (progress.cancelled()) throw Cancelled();
      if (descends) std::swap(left, right);
      return is_numeric ? rank_of(cells[left]) < rank_of(cells[right])
                        : natural_less(cells[left].text, cells[right].text);
    });
    return order;
  }
};

class Table::Model : public QAbstractTableModel {
 public:
  Model(std::vector<Column> columns, QObject* owner)
      : QAbstractTableModel(owner), columns_(std::move(columns)), arranging_(new Job(this)) {}

  void set_rows(Rows rows) {
    show({});
    rows_ = std::move(rows);
    arrange();
  }

  void set_filter(const QString& words) {
    query_.filter = Filter(words);
    arrange();
  }

  std::size_t row_at(const QModelIndex& index) const { return visible_.at(index.row()); }

  QModelIndex index_of(std::size_t row) const {
    return index(static_cast<int>(std::ranges::find(visible_, row) - visible_.begin()), 0);
  }

  QString why_empty() const {
    return arranging_->is_running() ? "" : rows_.count == 0 ? rows_.if_empty : "Nothing matches the filter.";
  }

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

  void sort(int column, Qt::SortOrder order) override {
    query_.column = column;
    query_.is_numeric = column >= 0 && columns_[column].is_numeric;
    query_.descends = order == Qt::DescendingOrder;
    arrange();
  }

 private:
  QVariant alignment_of(int column) const {
    return (Qt::AlignVCenter | (columns_[column].is_numeric ? Qt::AlignRight : Qt::AlignLeft)).toInt();
  }

  void arrange() {
    if (rows_.count == 0) return arranging_->abandon();
    arranging_->start(
        "Sorting",
        [rows = rows_, query = query_](Progress& progress) { return query.arrange(rows, progress); },
        [this](const RowOrder& order) { show(order); });
  }

  void show(RowOrder order) {
    beginResetModel();
    visible_ = std::move(order);
    endResetModel();
  }

  std::vector<Column> columns_;
  Job* arranging_;
  Rows rows_;
  TableQuery query_;
  RowOrder visible_;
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

QModelIndex Table::index_of(std::size_t row) const { return model_->index_of(row); }

void Table::paintEvent(QPaintEvent* event) {
  QTableView::paintEvent(event);
  if (model_->rowCount({}) > 0) return;
  QPainter painter(viewport());
  painter.setPen(palette().color(QPalette::PlaceholderText));
  painter.drawText(viewport()->rect(), Qt::AlignCenter, model_->why_empty());
}

}  // namespace ckpt::gui
