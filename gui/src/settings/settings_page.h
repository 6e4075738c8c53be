#pragma once

#include <QWidget>

#include "document/document.h"

class QCheckBox;

namespace ckpt::gui {

class Banner;
class FactList;
class Paragraph;
class Table;

/// The model's true dimensions and the batch arithmetic, over a searchable table of the stored settings.
class SettingsPage : public QWidget {
 public:
  SettingsPage();
  void show_document(const DocumentPtr& document);

 private:
  void show_table();

  DocumentPtr document_;
  FactList* dimensions_;
  Paragraph* no_dimensions_;
  Paragraph* batch_;
  Banner* disagreements_;
  QCheckBox* everything_;
  Table* table_;
};

}  // namespace ckpt::gui
