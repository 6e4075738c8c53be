#include "explore/explore_page.h"

#include <QApplication>
#include <QBoxLayout>
#include <QClipboard>
#include <QComboBox>
#include <QHeaderView>
#include <QLineEdit>
#include <QPainter>
#include <QScrollArea>
#include <QSplitter>
#include <QStyledItemDelegate>
#include <QToolButton>
#include <QTreeView>

#include "explore/details_pane.h"
#include "explore/treemap.h"
#include "support/text.h"
#include "support/theme.h"

namespace ckpt::gui {
namespace {

/// Draws a bar under a share's percentage.
class ShareDelegate : public QStyledItemDelegate {
 public:
  using QStyledItemDelegate::QStyledItemDelegate;

  void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    QStyledItemDelegate::paint(painter, option, index);
    QRectF bar = option.rect.adjusted(12, 0, -option.fontMetrics.horizontalAdvance(" 100.0%") - 10, 0);
    bar.setTop(bar.center().y() - 3);
    bar.setHeight(6);
    const bool is_selected = option.state.testFlag(QStyle::State_Selected);
    QColor colour = is_selected ? option.palette.color(QPalette::HighlightedText) : colours::blue;
    const double filled = bar.width() * index.data(TreeModel::share_role).toDouble();
    painter->fillRect(QRectF(bar.topLeft(), QSizeF(filled, bar.height())), colour);
    colour.setAlpha(45);
    painter->fillRect(bar, colour);
  }

  QSize sizeHint(const QStyleOptionViewItem& option, const QModelIndex& /*index*/) const override {
    return {0, option.fontMetrics.height() + 6};
  }
};

QToolButton* tool_button(const QString& text, const QString& hint) {
  auto* button = new QToolButton;
  button->setText(text);
  button->setToolTip(hint);
  button->setAutoRaise(true);
  return button;
}

QSplitter* split(Qt::Orientation orientation, QWidget* first, QWidget* second, const QList<int>& sizes) {
  auto* splitter = new QSplitter(orientation);
  splitter->addWidget(first);
  splitter->addWidget(second);
  splitter->setChildrenCollapsible(false);
  splitter->setHandleWidth(10);
  splitter->setSizes(sizes);
  return splitter;
}

}  // namespace

ExplorePage::ExplorePage()
    : model_(new TreeModel(this)),
      filter_(filter_box("Filter by name, dtype, shape, “tied” or “duplicate”")),
      tally_(named("tally", muted(plain_label()))),
      tree_(named("tree", new QTreeView)),
      details_(new DetailsPane) {
  QWidget* tree_card = make_tree_card();
  QSplitter* left = split(Qt::Vertical, tree_card, make_treemap_card(), {1000, 1000});
  auto* right = new Card;
  right->setMinimumWidth(280);
  right->body()->addWidget(scrolling(details_));
  auto* page = new QHBoxLayout(this);
  page->addWidget(split(Qt::Horizontal, left, right, {2800, 1100}));

  connect(filter_, &QLineEdit::textChanged, model_, &TreeModel::set_filter);
  connect(filter_, &QLineEdit::returnPressed, tree_, qOverload<>(&QWidget::setFocus));
  connect(model_, &TreeModel::modelReset, this, &ExplorePage::expand_first_rows);
  connect(model_, &TreeModel::rows_replaced, this, &ExplorePage::show_rows);
  connect(tree_->selectionModel(), &QItemSelectionModel::currentRowChanged, this,
          [this](const QModelIndex& index) {
            selected_ = TreeModel::node_at(index);
            if (index.isValid()) tree_->scrollTo(index);
            show_details();
          });
}

QWidget* ExplorePage::make_tree_card() {
  tree_->setModel(model_);
  tree_->setAccessibleName("Tensors");
  tree_->setFrameShape(QFrame::NoFrame);
  tree_->setUniformRowHeights(true);
  tree_->setAllColumnsShowFocus(true);
  tree_->setTextElideMode(Qt::ElideMiddle);
  tree_->setIndentation(16);
  tree_->setItemDelegateForColumn(share_column, new ShareDelegate(this));
  tree_->sortByColumn(size_column, Qt::DescendingOrder);
  tree_->setSortingEnabled(true);
  tree_->setContextMenuPolicy(Qt::ActionsContextMenu);
  tree_->addAction("Copy Path", this, [this] {
    const TensorTree& tree = model_->document()->tree();
    const TensorRow* tensor = tree[selected_].tensor;
    QApplication::clipboard()->setText(tensor ? shown(tensor->path) : shown(tree.full_name(selected_)));
  });

  QHeaderView* header = tree_->header();
  header->setStretchLastSection(false);
  fill_with_first_column(header);
  for (int column = size_column; const int digits : {12, 17, 11, 18, 10})
    header->resizeSection(column++, digits * fontMetrics().horizontalAdvance('0'));

  auto* card = new Card;
  card->heading()->addWidget(filter_, 1);
  card->heading()->addSpacing(6);
  card->heading()->addWidget(tally_);
  card->body()->addWidget(tree_);
  return card;
}

QWidget* ExplorePage::make_treemap_card() {
  treemap_ = named("treemap", new Treemap(model_, tree_->selectionModel()));
  QLabel* place = plain_label({}, 1.05, QFont::DemiBold);
  place->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  QToolButton* zoom_in = tool_button("Zoom in", "Towards the selection (double-click, wheel or Enter)");
  QToolButton* zoom_out = tool_button("Zoom out", "Wheel or Backspace");
  auto* colouring = named("colouring", new QComboBox);
  colouring->addItems({"Colour by dtype", "Colour by section"});

  const auto refresh = [=, this] {
    const bool is_zoomed = treemap_->top() != TensorTree::root;
    place->setText(is_zoomed ? shown(model_->document()->tree().full_name(treemap_->top()))
                   : model_->rows() && model_->rows()->is_filtered() ? "All matches"
                                                                     : "Whole file");
    zoom_in->setEnabled(treemap_->can_zoom_in());
    zoom_out->setEnabled(is_zoomed);
  };
  connect(treemap_, &Treemap::zoomed, this, refresh);
  connect(tree_->selectionModel(), &QItemSelectionModel::currentChanged, this, refresh);
  connect(zoom_in, &QToolButton::clicked, treemap_, &Treemap::zoom_in);
  connect(zoom_out, &QToolButton::clicked, treemap_, &Treemap::zoom_out);
  connect(colouring, &QComboBox::currentIndexChanged, this,
          [this](int index) { treemap_->set_colouring(static_cast<Treemap::Colouring>(index)); });

  auto* card = new Card;
  card->heading()->addWidget(place, 1);
  for (QWidget* control :
       std::initializer_list<QWidget*>{zoom_in, zoom_out, colouring, treemap_->save_button()})
    card->heading()->addWidget(control);
  card->body()->addWidget(treemap_, 1);
  return card;
}

Job* ExplorePage::job() const { return details_->job(); }

void ExplorePage::show_document(const DocumentPtr& document) {
  if (!document || !model_->document() || document->file != model_->document()->file) {
    selected_ = TensorTree::root;
    filter_->clear();
  }
  model_->set_document(document);
  show_details();
}

bool ExplorePage::select(std::string_view path) {
  const auto id = model_->document() ? model_->document()->tree().find_tensor(path) : std::nullopt;
  if (!id) return false;
  selected_ = *id;
  if (model_->is_shown(*id) && !model_->is_behind()) {
    tree_->setCurrentIndex(model_->index_of(*id));
  } else {
    filter_->clear();
  }
  return true;
}

void ExplorePage::show_rows() {
  const TreeRows* rows = model_->rows();
  if (!rows) return tally_->clear();
  if (!rows->is_shown(selected_)) selected_ = TensorTree::root;
  if (selected_ != TreeModel::node_at(tree_->currentIndex()))
    tree_->setCurrentIndex(model_->index_of(selected_));
  show_details();
  const QString all = count_text(rows->document()->tree()[TensorTree::root].tensor_count, "tensor");
  tally_->setText(rows->is_filtered() ? QString("%1 of %2, %3")
                                            .arg(count_text(rows->tensors_in(TensorTree::root)), all,
                                                 bytes_text(rows->bytes_of(TensorTree::root)))
                                      : all);
}

/// Opens the groups level by level while the rows fit: in the window, or for matches in a short scroll.
void ExplorePage::expand_first_rows() {
  const TreeRows* all = model_->rows();
  if (!all) return;
  const std::size_t most_rows = all->is_filtered() ? 300 : 16;
  const auto sections = all->children_of(TensorTree::root);
  std::vector<NodeId> rows(sections.begin(), sections.end());
  for (std::size_t next = 0; next < rows.size() && rows.size() < most_rows; ++next) {
    const NodeId id = rows[next];
    const auto children = all->children_of(id);
    if (children.empty()) continue;
    const bool leads = next == 0 || (all->is_filtered() && rows.size() == next + 1);
    if (!leads && rows.size() + children.size() > most_rows) return;
    tree_->expand(model_->index_of(id));
    rows.insert(rows.end(), children.begin(), children.end());
  }
}

void ExplorePage::show_details() { details_->show_node(model_->document(), selected_); }

}  // namespace ckpt::gui
