#pragma once

#include <QWidget>

#include "document/document.h"

class QBoxLayout;

namespace ckpt::gui {

class Banner;
class BarChart;
class StackedBar;

/// The summary: how big the file is, what it is made of, and what could go.
class OverviewPage : public QWidget {
  Q_OBJECT

 public:
  /// `read_values` completes a document that rests on metadata.
  explicit OverviewPage(QAction* read_values);
  void show_document(const Document& document);

 signals:
  void fix_chosen(const ckpt::RewriteOptions& options);

 private:
  void show_figures(const Document& document);
  void show_charts(const Document& document);
  void show_findings(const Document& document);
  QWidget* make_finding(const Finding& finding);

  QAction* read_values_;
  QBoxLayout* figures_;
  Banner* warnings_;
  StackedBar* sections_;
  StackedBar* dtypes_;
  BarChart* modules_;
  QBoxLayout* findings_;
};

}  // namespace ckpt::gui
