#include "explore/treemap.h"

#include <QItemSelectionModel>
#include <QtEvents>

namespace ckpt::gui {

Treemap::Treemap(const TreeModel* model, QItemSelectionModel* selection)
    : Chart("Treemap"), model_(model), selection_(selection) {
  setFocusPolicy(Qt::StrongFocus);
  setMinimumSize(200, 120);
  connect(model, &TreeModel::modelReset, this, [this] { zoom_to(TensorTree::root); });
  connect(model, &TreeModel::layoutChanged, this, &Treemap::invalidate);
  connect(selection, &QItemSelectionModel::currentChanged, this, &Treemap::follow_selection);
}

void Treemap::set_colouring(Colouring colouring) {
  colouring_ = colouring;
  invalidate();
}

void Treemap::zoom_to(NodeId id) {
  top_ = id;
  invalidate();
  emit zoomed();
}

void Treemap::zoom_in() { zoom_to(step_towards(selected())); }

void Treemap::zoom_out() {
  if (top_ != TensorTree::root) zoom_to(tree()[top_].parent);
}

NodeId Treemap::step_towards(NodeId id) const {
  if (id == top_ || !model_->is_shown(id) || !tree().is_within(id, top_)) return top_;
  while (tree()[id].parent != top_) id = tree()[id].parent;
  return tree()[id].children.empty() ? top_ : id;
}

void Treemap::invalidate() {
  tiles_.clear();
  update();
}

QRect Treemap::tile_of(NodeId id) {
  const auto own = std::ranges::find_if(
      tiles(), [&](const Tile& tile) { return tile.node == id && tile.kind != Tile::Kind::rest; });
  return own == tiles_.end() ? QRect() : own->box;
}

const Treemap::Tile* Treemap::tile_at(const QPoint& point) const {
  const auto innermost = std::find_if(tiles_.rbegin(), tiles_.rend(),
                                      [&](const Tile& tile) { return tile.box.contains(point); });
  return innermost == tiles_.rend() ? nullptr : &*innermost;
}

NodeId Treemap::selected() const { return TreeModel::node_at(selection_->currentIndex()); }

void Treemap::select(NodeId id) {
  if (id == TensorTree::root) return;
  selection_->setCurrentIndex(model_->index_of(id),
                              QItemSelectionModel::ClearAndSelect | QItemSelectionModel::Rows);
}

void Treemap::follow_selection() {
  while (selected() != TensorTree::root && !tree().is_within(selected(), top_)) zoom_out();
  update();
}

void Treemap::resizeEvent(QResizeEvent* /*event*/) { invalidate(); }

void Treemap::mousePressEvent(QMouseEvent* event) {
  tiles();
  if (event->button() == Qt::BackButton) {
    zoom_out();
  } else if (const Tile* tile = tile_at(event->pos())) {
    select(tile->node);
  }
}

void Treemap::mouseDoubleClickEvent(QMouseEvent* event) {
  mousePressEvent(event);
  if (event->button() == Qt::LeftButton) zoom_in();
}

void Treemap::wheelEvent(QWheelEvent* event) {
  // A touchpad sends many small turns.
  wheel_angle_ += event->angleDelta().y();
  if (std::abs(wheel_angle_) < QWheelEvent::DefaultDeltasPerStep) return;
  if (std::exchange(wheel_angle_, 0) < 0) {
    zoom_out();
  } else if (const Tile* tile = tile_at(event->position().toPoint())) {
    zoom_to(step_towards(tile->node));
  }
}

void Treemap::keyPressEvent(QKeyEvent* event) {
  const QModelIndex current = selection_->currentIndex().siblingAtColumn(0);
  const auto go_to = [this](const QModelIndex& index) { select(TreeModel::node_at(index)); };
  switch (event->key()) {
    case Qt::Key_Left: go_to(current.siblingAtRow(current.row() - 1)); break;
    case Qt::Key_Right: go_to(current.siblingAtRow(current.row() + 1)); break;
    case Qt::Key_Up: go_to(current.parent()); break;
    case Qt::Key_Down: go_to(model_->index(0, 0, current)); break;
    case Qt::Key_Return:
    case Qt::Key_Enter:
    case Qt::Key_Plus: zoom_in(); break;
    case Qt::Key_Backspace:
    case Qt::Key_Minus: zoom_out(); break;
    case Qt::Key_Home: zoom_to(TensorTree::root); break;
    default: Chart::keyPressEvent(event);
  }
}

}  // namespace ckpt::gui
