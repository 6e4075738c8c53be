#include "charts/chart.h"

#include <QApplication>
#include <QBoxLayout>
#include <QBuffer>
#include <QClipboard>
#include <QFileDialog>
#include <QHelpEvent>
#include <QMessageBox>
#include <QPainter>
#include <QSaveFile>
#include <QSvgGenerator>
#include <QToolButton>
#include <QToolTip>

#include "ckpt/error.h"
#include "support/text.h"
#include "support/widgets.h"

namespace ckpt::gui {
namespace {

constexpr QMargins page_margins(12, 12, 12, 12);

}  // namespace

Chart::Chart(const QString& title) {
  setAccessibleName(title);
  setFocusPolicy(Qt::ClickFocus);
  setContextMenuPolicy(Qt::ActionsContextMenu);
  addAction("Save Chart…", this, &Chart::save_interactively);
  addAction("Copy as Image", this, [this] { QApplication::clipboard()->setImage(to_image()); });
}

void Chart::save(const QString& path) {
  QBuffer bytes;
  if (path.endsWith(".svg", Qt::CaseInsensitive)) {
    const QSize page = size().grownBy(page_margins);
    QSvgGenerator svg;
    svg.setOutputDevice(&bytes);
    svg.setTitle(accessibleName());
    svg.setResolution(logicalDpiY());
    svg.setSize(page);
    svg.setViewBox(QRect({}, page));
    draw_on_page(svg);
  } else if (path.endsWith(".png", Qt::CaseInsensitive)) {
    to_image().save(&bytes, "PNG");
  } else {
    throw Error(to_path(path), "a chart is saved as PNG or SVG; end the name with .png or .svg");
  }
  QSaveFile file(path);
  if (!file.open(QIODevice::WriteOnly) || file.write(bytes.data()) < 0 || !file.commit())
    throw Error(to_path(path), "cannot write it: " + file.errorString().toStdString());
}

void Chart::save_interactively() {
  QFileDialog dialog(this, "Save Chart", accessibleName().toLower().replace(' ', '-'),
                     "PNG image (*.png);;SVG drawing (*.svg)");
  dialog.setAcceptMode(QFileDialog::AcceptSave);
  dialog.setDefaultSuffix("png");
  connect(&dialog, &QFileDialog::filterSelected, this,
          [&](const QString& filter) { dialog.setDefaultSuffix(filter.first(3).toLower()); });
  if (dialog.exec() != QDialog::Accepted) return;
  try {
    save(dialog.selectedFiles().constFirst());
  } catch (const Error& error) {
    QMessageBox box(QMessageBox::Warning, "Save Chart", shown(error.what()), QMessageBox::Ok, this);
    box.setTextFormat(Qt::PlainText);
    box.exec();
  }
}

QWidget* Chart::save_button() {
  auto* button = new QToolButton;
  button->setText("Save…");
  button->setToolTip("Save this chart as PNG or SVG");
  button->setAutoRaise(true);
  connect(button, &QToolButton::clicked, this, [this] { save_interactively(); });
  return button;
}

Card* Chart::in_card(QWidget* content) {
  auto* card = new Card(accessibleName());
  card->heading()->addWidget(save_button());
  card->body()->addWidget(content ? content : this, 1);
  return card;
}

QImage Chart::to_image() {
  constexpr int sharpness = 2;
  QImage image(size().grownBy(page_margins) * sharpness, QImage::Format_RGB32);
  image.setDevicePixelRatio(sharpness);
  draw_on_page(image);
  return image;
}

void Chart::draw_on_page(QPaintDevice& device) {
  QPainter painter(&device);
  painter.translate(page_margins.left(), page_margins.top());
  painter.fillRect(rect() + page_margins, palette().base());
  painter.setFont(font());
  hints_.clear();
  draw(painter);
}

void Chart::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  hints_.clear();
  draw(painter);
}

void Chart::draw_text(QPainter& painter, const QRectF& box, const QString& text, Qt::Alignment side,
                      const QColor& colour) const {
  painter.setPen(colour.isValid() ? colour : palette().color(QPalette::Text));
  painter.drawText(box, (side | Qt::AlignVCenter).toInt() | Qt::TextSingleLine | Qt::TextDontClip,
                   painter.fontMetrics().elidedText(text, Qt::ElideMiddle, static_cast<int>(box.width())));
}

void Chart::add_hint(const QRectF& area, const QString& text) { hints_.emplace_back(area, text); }

QString Chart::hint_at(const QPointF& point) const {
  const auto hint = std::find_if(hints_.rbegin(), hints_.rend(),
                                 [&](const auto& each) { return each.first.contains(point); });
  return hint == hints_.rend() ? QString() : hint->second;
}

bool Chart::event(QEvent* event) {
  if (event->type() != QEvent::ToolTip) return QWidget::event(event);
  const auto* help = static_cast<QHelpEvent*>(event);
  QToolTip::showText(help->globalPos(), plain_tooltip(hint_at(help->pos())), this,
                     QRect(help->pos(), QSize(1, 1)));
  return true;
}

}  // namespace ckpt::gui
