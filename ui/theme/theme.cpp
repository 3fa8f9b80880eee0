#include "theme/theme.h"

#include <QApplication>
#include <QFile>
#include <QIconEngine>
#include <QPainter>
#include <QPalette>
#include <QSvgRenderer>
#include <utility>

namespace tilesmith::ui {
namespace {

const Theme lightTheme{.window = 0xf3f4f7,
                       .surface = 0xffffff,
                       .hover = 0xe9ecf1,
                       .border = 0xd9dde4,
                       .selection = 0xdbe7fd,
                       .text = 0x1c2230,
                       .muted = 0x606a7c,
                       .faint = 0xa3abb9,
                       .accent = 0x2563d9,
                       .primary = 0x2563d9,
                       .good = 0x15803d,
                       .warning = 0xb45d09,
                       .bad = 0xcf2f2f,
                       .violet = 0x7c45c9,
                       .teal = 0x0b7f8c,
                       .added = 0xdff5e5,
                       .removed = 0xfde7e6,
                       .heat = 0xffa552};

const Theme darkTheme{.window = 0x16181d,
                      .surface = 0x1d2027,
                      .hover = 0x292d37,
                      .border = 0x343945,
                      .selection = 0x263c63,
                      .text = 0xe2e5eb,
                      .muted = 0x98a1b1,
                      .faint = 0x5d6575,
                      .accent = 0x66a1ff,
                      .primary = 0x2f6be0,
                      .good = 0x5bcb8a,
                      .warning = 0xefb25c,
                      .bad = 0xf47c74,
                      .violet = 0xbb9af7,
                      .teal = 0x56c7d4,
                      .added = 0x1d3829,
                      .removed = 0x422629,
                      .heat = 0xa8501a};

QByteArray resource(const QString& path) {
  QFile file(path);
  file.open(QIODevice::ReadOnly);
  return file.readAll();
}

QPalette paletteOf(const Theme& colors) {
  QPalette palette(colors.surface, colors.window);
  for (auto role :
       {QPalette::WindowText, QPalette::Text, QPalette::ButtonText, QPalette::ToolTipText, QPalette::HighlightedText}) {
    palette.setColor(role, colors.text);
    palette.setColor(QPalette::Disabled, role, colors.faint);
  }
  palette.setColor(QPalette::Base, colors.surface);
  palette.setColor(QPalette::AlternateBase, colors.window);
  palette.setColor(QPalette::ToolTipBase, colors.surface);
  palette.setColor(QPalette::Highlight, colors.selection);
  palette.setColor(QPalette::PlaceholderText, colors.faint);
  palette.setColor(QPalette::Link, colors.accent);
  return palette;
}

QString styleSheetOf(const Theme& colors) {
  QString sheet = QString::fromUtf8(resource(":/workbench.qss"));
  const std::pair<const char*, QColor> names[] = {
      {"@window", colors.window},       {"@surface", colors.surface}, {"@hover", colors.hover},
      {"@border", colors.border},       {"@text", colors.text},       {"@muted", colors.muted},
      {"@selection", colors.selection}, {"@faint", colors.faint},     {"@accent", colors.accent},
      {"@primary", colors.primary},     {"@good", colors.good},       {"@warning", colors.warning},
      {"@removed", colors.removed},     {"@bad", colors.bad}};
  for (const auto& [name, color] : names) sheet.replace(name, color.name());
  return sheet;
}

// Draws an SVG at any scale, in the colour that the theme has at that moment.
class TintedIcon : public QIconEngine {
 public:
  TintedIcon(QByteArray svg, QColor color) : svg_(std::move(svg)), color_(color) {}

  void paint(QPainter* painter, const QRect& rect, QIcon::Mode mode, QIcon::State) override {
    const QColor color = mode == QIcon::Disabled ? theme().faint : color_.isValid() ? color_ : theme().text;
    QSvgRenderer renderer(QByteArray(svg_).replace("currentColor", color.name().toLatin1()));
    renderer.setAspectRatioMode(Qt::KeepAspectRatio);
    renderer.render(painter, rect);
  }
  QPixmap pixmap(const QSize& size, QIcon::Mode mode, QIcon::State state) override {
    QPixmap result(size);
    result.fill(Qt::transparent);
    QPainter painter(&result);
    paint(&painter, result.rect(), mode, state);
    return result;
  }
  QIconEngine* clone() const override { return new TintedIcon(svg_, color_); }

 private:
  QByteArray svg_;
  QColor color_;
};

}  // namespace

QColor Theme::color(Tone tone) const {
  switch (tone) {
    case Tone::Plain: return text;
    case Tone::Muted: return muted;
    case Tone::Accent: return accent;
    case Tone::Good: return good;
    case Tone::Warning: return warning;
    case Tone::Bad: return bad;
    case Tone::Violet: return violet;
    case Tone::Teal: return teal;
  }
  return text;
}

void applyTheme(Appearance wanted) {
  const Theme& colors = wanted == Appearance::Dark ? darkTheme : lightTheme;
  if (qApp->styleSheet().isEmpty()) {
    QApplication::setStyle("Fusion");
    QFont font = QApplication::font();
    font.setFamilies({"Roboto", font.family()});  // narrow, with digits of one width
    font.setPointSizeF(qMax(font.pointSizeF(), 9.75));
    QApplication::setFont(font);
  }
  QApplication::setPalette(paletteOf(colors));
  qApp->setStyleSheet(styleSheetOf(colors));
}

Appearance appearance() {
  return QGuiApplication::palette().window().color().lightness() < 128 ? Appearance::Dark : Appearance::Light;
}

const Theme& theme() { return appearance() == Appearance::Dark ? darkTheme : lightTheme; }

bool changesTheme(const QEvent* event) { return event->type() == QEvent::StyleChange; }

QColor blend(const QColor& from, const QColor& to, double amount) {
  const auto mix = [amount](int a, int b) { return qRound(a + (b - a) * amount); };
  return {mix(from.red(), to.red()), mix(from.green(), to.green()), mix(from.blue(), to.blue())};
}

QColor translucent(QColor color, double opacity) {
  color.setAlphaF(static_cast<float>(opacity));
  return color;
}

QFont codeFont() {
  QFont font = scaledFont(0.92);
  font.setFamilies({"DejaVu Sans Mono", "monospace"});
  font.setStyleHint(QFont::Monospace);
  return font;
}

QFont scaledFont(double scale, QFont::Weight weight) {
  QFont font = QApplication::font();
  font.setPointSizeF(font.pointSizeF() * scale);
  font.setWeight(weight);
  return font;
}

QIcon icon(const QString& name, const QColor& color) {
  return QIcon(new TintedIcon(resource(":/icons/" + name + ".svg"), color));
}

QIcon applicationIcon() { return QIcon(":/icons/tilesmith.svg"); }

}  // namespace tilesmith::ui
