#include "support/widgets.h"

#include <QApplication>
#include <QBoxLayout>
#include <QClipboard>
#include <QGridLayout>
#include <QHeaderView>
#include <QLineEdit>
#include <QMenu>
#include <QPainter>
#include <QPushButton>
#include <QRegularExpression>
#include <QScrollArea>
#include <QTextLayout>

#include "support/text.h"
#include "support/theme.h"

namespace ckpt::gui {
namespace {

void paint_panel(QWidget* widget, const QColor& fill, const QColor& border) {
  QPainter painter(widget);
  painter.setRenderHint(QPainter::Antialiasing);
  painter.setPen(border);
  painter.setBrush(fill);
  painter.drawRoundedRect(QRectF(widget->rect()).adjusted(0.5, 0.5, -0.5, -0.5), 6, 6);
}

class FirstColumnFiller : public QObject {
 public:
  using QObject::QObject;

  bool eventFilter(QObject* watched, QEvent* event) override {
    if (event->type() != QEvent::Resize) return false;
    auto* header = static_cast<QHeaderView*>(watched);
    const int room = header->width() - (header->length() - header->sectionSize(0));
    header->resizeSection(0, std::max(room, 32 * header->fontMetrics().horizontalAdvance('0')));
    return false;
  }
};

}  // namespace

QLabel* plain_label(const QString& text, double scale, QFont::Weight weight) {
  auto* label = new QLabel;
  label->setTextFormat(Qt::PlainText);
  label->setFont(scaled(label->font(), scale, weight));
  label->setText(text);
  return label;
}

QLabel* muted(QLabel* label) {
  label->setForegroundRole(QPalette::PlaceholderText);
  return label;
}

QPushButton* button_for(QAction* action) {
  auto* button = new QPushButton(action->text().remove('&'));
  button->setToolTip(action->shortcut().toString(QKeySequence::NativeText));
  button->setEnabled(action->isEnabled());
  QObject::connect(action, &QAction::enabledChanged, button, &QWidget::setEnabled);
  QObject::connect(button, &QPushButton::clicked, action, &QAction::trigger);
  return button;
}

QString path_caption(const QString& path, const QFontMetrics& metrics) {
  return metrics.elidedText(shown(path.toStdString()), Qt::ElideLeft, 760).replace('&', "&&");
}

QLineEdit* filter_box(const QString& placeholder) {
  auto* box = named("filter", new QLineEdit);
  box->setPlaceholderText(placeholder);
  box->setAccessibleName(placeholder);
  box->setClearButtonEnabled(true);
  return box;
}

QScrollArea* scrolling(QWidget* content) {
  auto* area = new QScrollArea;
  area->setFrameShape(QFrame::NoFrame);
  area->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  area->setWidgetResizable(true);
  area->setWidget(content);
  area->viewport()->setAutoFillBackground(false);
  content->setAutoFillBackground(false);
  return area;
}

void fill_with_first_column(QHeaderView* header) {
  header->installEventFilter(new FirstColumnFiller(header));
}

void clear(QLayout* layout) {
  while (const QLayoutItem* item = layout->takeAt(0)) {
    delete item->widget();
    delete item;
  }
}

Paragraph::Paragraph(const QString& text) {
  setTextFormat(Qt::PlainText);
  setWordWrap(true);
  setText(text);
  setContextMenuPolicy(Qt::ActionsContextMenu);
  addAction("Copy", this, [this] { QApplication::clipboard()->setText(this->text()); });
}

void Paragraph::show_text(const QString& text) {
  setText(text);
  setHidden(text.isEmpty());
}

int Paragraph::lay_out(QTextLayout& lines, int width) const {
  QTextOption option(alignment() & Qt::AlignHorizontal_Mask);
  option.setWrapMode(QTextOption::WrapAtWordBoundaryOrAnywhere);
  lines.setTextOption(option);
  lines.setFont(font());
  // Invisible characters let a long name break after a dot, and keep a flag with its dashes.
  static const QRegularExpression dot_in_name(R"(\.(?=[A-Za-z_]{3}))");
  lines.setText(text()
                    .replace('\n', QChar::LineSeparator)
                    .replace(dot_in_name, ".\u200B")
                    .replace(" --", " -\u2060-\u2060"));
  const int line_height = fontMetrics().height() + 2;
  int bottom = 0;
  lines.beginLayout();
  for (QTextLine line = lines.createLine(); line.isValid(); line = lines.createLine()) {
    line.setLineWidth(width);
    line.setPosition(QPointF(0, bottom + 1));
    bottom += line_height;
  }
  lines.endLayout();
  return bottom;
}

int Paragraph::heightForWidth(int width) const {
  QTextLayout lines;
  return lay_out(lines, width);
}

QSize Paragraph::sizeHint() const {
  const int wide = std::min(fontMetrics().size(0, text()).width() + 2, 480);
  return {wide, heightForWidth(wide)};
}

QSize Paragraph::minimumSizeHint() const { return {40, fontMetrics().height()}; }

void Paragraph::paintEvent(QPaintEvent* /*event*/) {
  QTextLayout lines;
  const int spare = height() - lay_out(lines, width());
  QPainter painter(this);
  painter.setPen(palette().color(foregroundRole()));
  lines.draw(&painter, QPointF(0, alignment() & Qt::AlignTop ? 0 : std::max(0, spare / 2)));
}

Card::Card(const QString& title) : heading_(new QHBoxLayout), body_(new QVBoxLayout(this)) {
  body_->setContentsMargins(14, 10, 14, 12);
  body_->addLayout(heading_);
  if (title.isEmpty()) return;
  QLabel* label = plain_label(title, 1.05, QFont::DemiBold);
  label->setFixedHeight(label->fontMetrics().height() + 8);
  heading_->addWidget(label, 1);
}

void Card::paintEvent(QPaintEvent* /*event*/) {
  paint_panel(this, palette().color(QPalette::Base), palette().color(QPalette::Mid));
}

Banner::Banner(const QColor& tint, bool dismissable) : tint_(tint), message_(new Paragraph) {
  auto* row = new QHBoxLayout(this);
  row->setContentsMargins(12, 7, 8, 7);
  row->addWidget(message_, 1);
  if (dismissable) {
    auto* dismiss = new QPushButton("Dismiss");
    connect(dismiss, &QPushButton::clicked, this, [this] { show_text({}); });
    row->addWidget(dismiss, 0, Qt::AlignTop);
  }
  hide();
}

void Banner::show_text(const QString& text) {
  message_->setText(text);
  setHidden(text.isEmpty());
}

void Banner::paintEvent(QPaintEvent* /*event*/) {
  paint_panel(this, colours::mix(palette().color(QPalette::Base), tint_, 0.16), tint_);
}

FactList::FactList() {
  auto* grid = new QGridLayout(this);
  grid->setContentsMargins({});
  grid->setHorizontalSpacing(14);
  grid->setVerticalSpacing(1);
  grid->setColumnStretch(1, 1);
}

void FactList::show_facts(const Facts& facts) {
  auto* grid = static_cast<QGridLayout*>(layout());
  clear(grid);
  int row = 0;
  for (const auto& [name, value] : facts) {
    QLabel* label = muted(plain_label(name));
    label->setContentsMargins(0, 1, 0, 0);
    grid->addWidget(label, row, 0, Qt::AlignTop);
    grid->addWidget(new Paragraph(value), row++, 1);
  }
}

}  // namespace ckpt::gui
