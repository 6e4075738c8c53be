#pragma once

#include "charts/chart.h"

namespace ckpt::gui {

/// A labelled horizontal bar for each of some values, from zero.
class BarChart : public Chart {
 public:
  struct Bar {
    QString name;
    /// One that is not finite fills its row.
    double value = 0;
    QString value_text;
    QString hint;
    QColor colour;
  };

  using Chart::Chart;
  /// The footnote says what is left out, or why there are none.
  void show_bars(std::vector<Bar> bars, const QString& footnote);

 protected:
  void draw(QPainter& painter) override;

 private:
  std::vector<Bar> bars_;
  QString footnote_;
};

}  // namespace ckpt::gui
