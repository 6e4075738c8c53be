#pragma once

#include "charts/chart.h"
#include "explore/tree_model.h"

class QItemSelectionModel;

namespace ckpt::gui {

/// The tree as nested rectangles whose areas are sizes. It shares its selection with the tree view.
class Treemap : public Chart {
  Q_OBJECT

 public:
  enum class Colouring { dtype, section };

  Treemap(const TreeModel* model, QItemSelectionModel* selection);

  void set_colouring(Colouring colouring);
  /// Fills the map with one group.
  void zoom_to(NodeId id);
  /// One level, towards the selection.
  void zoom_in();
  void zoom_out();
  bool can_zoom_in() const { return step_towards(selected()) != top_; }
  NodeId top() const { return top_; }
  /// Empty if the node is too small to have a tile of its own.
  QRect tile_of(NodeId id);

 signals:
  void zoomed();

 protected:
  void draw(QPainter& painter) override;
  QString hint_at(const QPointF& point) const override;
  void resizeEvent(QResizeEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;
  void mouseDoubleClickEvent(QMouseEvent* event) override;
  void wheelEvent(QWheelEvent* event) override;
  void keyPressEvent(QKeyEvent* event) override;

 private:
  struct Tile {
    enum class Kind {
      solid,
      frame,   ///< a group, with its children drawn over it
      titled,  ///< the same, with room for its name
      rest,    ///< those children of `node` that are too small to draw
    };
    Kind kind;
    NodeId node;
    QRect box;
    QColor colour;
    std::uint64_t bytes = 0;
    std::uint64_t tensors = 0;
    /// The nearest group around it whose name is on show.
    NodeId heading = TensorTree::root;
  };

  void invalidate();
  /// Parents come before their children.
  const std::vector<Tile>& tiles();
  void place(NodeId id, const QRectF& area, NodeId heading, int titles);
  void place_children(NodeId id, const QRectF& area, NodeId heading, int titles);
  QColor colour_of(NodeId id) const;
  const Tile* tile_at(const QPoint& point) const;

  void draw_tile(QPainter& painter, const Tile& tile) const;
  void draw_selection(QPainter& painter);
  void draw_legend(QPainter& painter) const;

  const TensorTree& tree() const { return model_->document()->tree(); }
  const TreeRows& rows() const { return *model_->rows(); }
  NodeId selected() const;
  void select(NodeId id);
  void follow_selection();
  /// The group just below the top that holds `id`, or else the top.
  NodeId step_towards(NodeId id) const;

  const TreeModel* model_;
  QItemSelectionModel* selection_;
  Colouring colouring_ = Colouring::dtype;
  NodeId top_ = TensorTree::root;
  std::vector<Tile> tiles_;
  int wheel_angle_ = 0;
};

}  // namespace ckpt::gui
