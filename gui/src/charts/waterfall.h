#pragma once

#include <cstdint>

#include "charts/chart.h"
#include "ckpt/rewrite.h"

namespace ckpt::gui {

/// The way from one size to another: each cause is a bar that starts where the last one ended.
class Waterfall : public Chart {
 public:
  struct Total {
    QString name;
    std::uint64_t bytes = 0;
  };

  struct Step {
    QString name;
    QString remark;
    std::int64_t from = 0;
    std::int64_t to = 0;
    bool is_total = false;
  };

  using Chart::Chart;
  void show_change(const Total& first, const std::vector<Share>& causes, const Total& last);
  void clear();
  const std::vector<Step>& steps() const { return steps_; }

 protected:
  void draw(QPainter& painter) override;

 private:
  std::vector<Step> steps_;
};

}  // namespace ckpt::gui
