#include "support/theme.h"

#include <qdrawutil.h>

#include <QAbstractItemView>
#include <QApplication>
#include <QPainter>
#include <QProxyStyle>
#include <QStyleHints>
#include <algorithm>
#include <array>
#include <span>

namespace ckpt::gui {
namespace {

constexpr std::array theme_names = {"system", "light", "dark"};

struct Shades {
  QRgb window, base, button, border, text, muted, accent;
};

constexpr Shades light_shades{0xF2F3F5, 0xFFFFFF, 0xF8F9FA, 0xD5D9DF, 0x1C2128, 0x5C6570, 0x1A6FB0};
constexpr Shades dark_shades{0x1B1E23, 0x262A31, 0x363C45, 0x434A55, 0xE6E9ED, 0xA3ACB8, 0x2A74B0};

/// Fusion, the one style that honours a palette everywhere, with more room in cells,
/// and with check boxes and selected tabs that stand out on a dark background too.
class Style : public QProxyStyle {
 public:
  Style() : QProxyStyle("fusion") {}

  int pixelMetric(PixelMetric metric, const QStyleOption* option, const QWidget* widget) const override {
    const bool is_in_cell = metric == PM_FocusFrameHMargin && qobject_cast<const QAbstractItemView*>(widget);
    return is_in_cell || metric == PM_HeaderMargin ? 5 : QProxyStyle::pixelMetric(metric, option, widget);
  }

  void drawControl(ControlElement element, const QStyleOption* option, QPainter* painter,
                   const QWidget* widget) const override {
    if (const auto* header = qstyleoption_cast<const QStyleOptionHeader*>(option);
        header && element == CE_HeaderLabel && header->sortIndicator != QStyleOptionHeader::None) {
      QStyleOptionHeader clear_of_arrow = *header;
      clear_of_arrow.rect.adjust(0, 0, -6, 0);
      QProxyStyle::drawControl(element, &clear_of_arrow, painter, widget);
      return;
    }
    QProxyStyle::drawControl(element, option, painter, widget);
    if (element != CE_TabBarTabShape || !option->state.testFlag(State_Selected)) return;
    painter->fillRect(option->rect.x() + 1, option->rect.y(), option->rect.width() - 2, 2,
                      option->palette.highlight());
  }

  void drawPrimitive(PrimitiveElement element, const QStyleOption* option, QPainter* painter,
                     const QWidget* widget) const override {
    QProxyStyle::drawPrimitive(element, option, painter, widget);
    if (element != PE_IndicatorCheckBox || !option->state.testFlag(State_Enabled)) return;
    const auto role =
        option->state.testFlag(State_HasFocus) ? QPalette::Highlight : QPalette::PlaceholderText;
    qDrawPlainRect(painter, option->rect, option->palette.color(role));
  }
};

QPalette palette_of(const Shades& shades) {
  QPalette palette(QColor(shades.button), QColor(shades.window));
  palette.setColor(QPalette::Base, shades.base);
  palette.setColor(QPalette::AlternateBase, colours::mix(shades.base, shades.text, 0.035));
  palette.setColor(QPalette::Mid, shades.border);
  palette.setColor(QPalette::PlaceholderText, shades.muted);
  palette.setColor(QPalette::Highlight, shades.accent);
  palette.setColor(QPalette::HighlightedText, Qt::white);
  palette.setColor(QPalette::ToolTipBase, shades.base);
  for (const auto role :
       {QPalette::WindowText, QPalette::Text, QPalette::ButtonText, QPalette::ToolTipText}) {
    palette.setColor(role, shades.text);
    palette.setColor(QPalette::Disabled, role, colours::mix(shades.text, shades.window, 0.5));
  }
  return palette;
}

QColor cycle(std::span<const QRgb> list, std::size_t index) {
  constexpr std::array lightness = {100, 70, 130};
  return QColor(list[index % list.size()]).lighter(lightness[index / list.size() % lightness.size()]);
}

}  // namespace

QString theme_name(Theme theme) { return theme_names.at(static_cast<std::size_t>(theme)); }

std::optional<Theme> theme_named(const QString& name) {
  const auto found = std::ranges::find(theme_names, name, [](const char* each) { return QString(each); });
  return found == theme_names.end() ? std::nullopt
                                    : std::optional(static_cast<Theme>(found - theme_names.begin()));
}

void apply_theme(Theme theme) {
  if (!dynamic_cast<Style*>(QApplication::style())) QApplication::setStyle(new Style);
  const bool system_is_dark = QApplication::styleHints()->colorScheme() == Qt::ColorScheme::Dark;
  const bool is_dark = theme == Theme::dark || (theme == Theme::system && system_is_dark);
  QApplication::setPalette(palette_of(is_dark ? dark_shades : light_shades));
}

QFont scaled(QFont font, double factor, QFont::Weight weight) {
  font.setPointSizeF(QFontInfo(font).pointSizeF() * factor);
  font.setWeight(weight);
  return font;
}

namespace colours {

QColor of_dtype(std::size_t index) {
  const std::array<QRgb, 7> list = {blue.rgb(), orange.rgb(), green.rgb(),    0xCC79A7,
                                    0xF0E442,   0x8FD0F5,     vermilion.rgb()};
  return cycle(list, index);
}

QColor of_section(std::size_t index) {
  constexpr std::array<QRgb, 7> list = {0x6657C2, 0xDDCC77, 0x44AA99, 0xCC6677, 0x88CCEE, 0x117733, 0xAA4499};
  return cycle(list, index);
}

QColor ramp(double position) {
  constexpr std::array<QRgb, 5> viridis = {0x440154, 0x3B528B, 0x21918C, 0x5EC962, 0xFDE725};
  const double place = std::clamp(position, 0.0, 1.0) * (viridis.size() - 1);
  const std::size_t below = std::min(static_cast<std::size_t>(place), viridis.size() - 2);
  return mix(viridis[below], viridis[below + 1], place - static_cast<double>(below));
}

QColor mix(const QColor& from, const QColor& to, double share) {
  const auto between = [share](int first, int second) { return qRound(first + (second - first) * share); };
  return {between(from.red(), to.red()), between(from.green(), to.green()), between(from.blue(), to.blue())};
}

QColor text_on(const QColor& background) { return qGray(background.rgb()) > 135 ? Qt::black : Qt::white; }

}  // namespace colours
}  // namespace ckpt::gui
