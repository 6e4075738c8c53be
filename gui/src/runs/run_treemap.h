#pragma once

#include <memory>

#include "charts/chart.h"
#include "converters/runs.h"

namespace ckpt::gui {

/// Runs, and their checkpoints inside them, as rectangles whose areas are sizes and whose bands are roles.
class RunTreemap : public Chart {
  Q_OBJECT

 public:
  RunTreemap();

  void show_usage(std::shared_ptr<const DiskUsage> usage);
  void mark_run(std::size_t run);
  /// Empty if it has no bytes of its own, or has not been drawn.
  QRectF tile_of(const std::filesystem::path& checkpoint) const;

 signals:
  void run_chosen(int run);
  void checkpoint_opened(const std::filesystem::path& path);

 protected:
  void draw(QPainter& painter) override;
  void mousePressEvent(QMouseEvent* event) override;
  void mouseDoubleClickEvent(QMouseEvent* event) override;

 private:
  struct Tile {
    QRectF box;
    std::size_t run;
    /// Null for the run's frame.
    const RunCheckpoint* checkpoint;
  };

  void draw_run(QPainter& painter, std::size_t index, const QRectF& box);
  void draw_checkpoint(QPainter& painter, const Run& run, const RunCheckpoint& checkpoint, const QRectF& box);
  void draw_legend(QPainter& painter) const;
  const Tile* tile_at(const QPointF& point) const;

  std::shared_ptr<const DiskUsage> usage_;
  std::size_t marked_ = 0;
  std::vector<Tile> tiles_;
};

}  // namespace ckpt::gui
