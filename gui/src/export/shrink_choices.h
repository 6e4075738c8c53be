#pragma once

#include <QObject>

#include "document/document.h"

class QCheckBox;
class QComboBox;
class QFormLayout;

namespace ckpt::gui {

/// The rows of a form that stand for the flags of `ckpt shrink` and `ckpt strip`.
class ShrinkChoices : public QObject {
  Q_OBJECT

 public:
  ShrinkChoices(const Document& document, const RewriteOptions& preset, QFormLayout* form);

  RewriteOptions options() const;

 signals:
  void changed();

 private:
  void choose(const Document& document, const RewriteOptions& preset);
  void refresh();

  bool has_ema_;
  /// Then it stays unless the user asks.
  bool ema_may_be_read_;
  QComboBox* dtype_;
  QCheckBox* tie_;
  QCheckBox* drop_optimizer_;
  QCheckBox* drop_ema_;
  QCheckBox* scrub_;
  QCheckBox* use_ema_;
};

}  // namespace ckpt::gui
