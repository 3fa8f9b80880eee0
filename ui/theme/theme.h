// The light and dark themes: their colours, fonts and icons. Widgets ask for a colour when they paint, and keep none.
#pragma once

#include <QColor>
#include <QEvent>
#include <QFont>
#include <QIcon>

namespace tilesmith::ui {

// What a colour means, for code that must not depend on the theme in force.
enum class Tone { Plain, Muted, Accent, Good, Warning, Bad, Violet, Teal };

struct Theme {
  QColor window, surface, hover, border, selection;
  QColor text, muted, faint;
  QColor accent, primary, good, warning, bad, violet, teal;
  QColor added, removed, heat;

  QColor color(Tone tone) const;
};

enum class Appearance { Light, Dark };

void applyTheme(Appearance appearance);
// Follows the application's palette, so before the first applyTheme it tells the desktop's preference.
Appearance appearance();
const Theme& theme();
bool changesTheme(const QEvent* event);

QColor blend(const QColor& from, const QColor& to, double amount);
QColor translucent(QColor color, double opacity);

QFont codeFont();
QFont scaledFont(double scale, QFont::Weight weight = QFont::Normal);

// resources/icons/NAME.svg, in the theme's text colour unless `color` is given.
QIcon icon(const QString& name, const QColor& color = {});
QIcon applicationIcon();

}  // namespace tilesmith::ui
