#pragma once

#include <QColor>
#include <QFont>
#include <cstddef>
#include <optional>

namespace ckpt::gui {

enum class Theme { system, light, dark };

QString theme_name(Theme theme);
std::optional<Theme> theme_named(const QString& name);

/// Sets the style and palette of the whole application.
void apply_theme(Theme theme);

QFont scaled(QFont font, double factor, QFont::Weight weight = QFont::Normal);

/// Okabe and Ito's colours, and Tol's, which stay apart under the common kinds of colour blindness.
namespace colours {

inline constexpr QColor blue(0x2B, 0x83, 0xC0);
inline constexpr QColor orange(0xE6, 0x9F, 0x00);
inline constexpr QColor green(0x00, 0x9E, 0x73);
inline constexpr QColor vermilion(0xD5, 0x5E, 0x00);
inline constexpr QColor grey(0x96, 0x9C, 0xA5);

/// For the `index`th dtype. Shades of the first ones follow when the colours run out.
QColor of_dtype(std::size_t index);
QColor of_section(std::size_t index);
/// From dark blue at 0 to yellow at 1, growing steadily lighter.
QColor ramp(double position);
QColor mix(const QColor& from, const QColor& to, double share);
/// Black or white, whichever reads better.
QColor text_on(const QColor& background);

}  // namespace colours
}  // namespace ckpt::gui
