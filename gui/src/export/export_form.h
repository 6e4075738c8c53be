#pragma once

#include <QWidget>

#include "document/document.h"
#include "export/export_request.h"

class QCheckBox;
class QComboBox;
class QLineEdit;

namespace ckpt::gui {

/// The choices of an export. It allows only those that a `ckpt` command can make too.
class ExportForm : public QWidget {
  Q_OBJECT

 public:
  ExportForm(const Document& document, const RewriteOptions& preset);

  ExportRequest request() const;
  /// True if the output is in the way, and the user has not agreed to replace it.
  bool needs_consent() const;
  /// Looks again at whether the output exists.
  void refresh();

 signals:
  void changed();

 private:
  void choose(const Document& document, const RewriteOptions& preset);
  void lay_out();
  void match_extension();
  void browse();

  std::filesystem::path input_;
  bool has_ema_;
  /// Then it stays unless the user asks.
  bool ema_may_be_read_;
  std::vector<OutputFormat> formats_;
  QComboBox* dtype_;
  QCheckBox* tie_;
  QCheckBox* drop_optimizer_;
  QCheckBox* drop_ema_;
  QCheckBox* scrub_;
  QCheckBox* use_ema_;
  QComboBox* format_;
  QLineEdit* output_;
  QCheckBox* replace_;
};

}  // namespace ckpt::gui
