#include "theme/units.h"

#include <QFile>
#include <QLocale>
#include <QRegularExpression>
#include <cmath>

#include "inspect/units.h"

namespace tilesmith::ui {
namespace {

QString dash() { return QStringLiteral("–"); }

}  // namespace

QString timeText(double ms) {
  if (ms == 0) return "0 ms";
  if (ms < 0) return "−" + timeText(-ms);
  return std::isfinite(ms) ? quantityText(time_text(ms)) : dash();
}

QString clockText(double seconds) {
  if (!std::isfinite(seconds)) return dash();
  const qint64 whole = qRound64(seconds);
  const auto pair = [](qint64 large, const char* largeUnit, qint64 small, const char* smallUnit) {
    const QString first = QString::number(large) + largeUnit;
    return small == 0 ? first : first + ' ' + QString::number(small) + smallUnit;
  };
  if (whole < 60) return QString::number(whole) + " s";
  if (whole < 3600) return pair(whole / 60, " min", whole % 60, " s");
  return pair(whole / 3600, " h", whole / 60 % 60, " min");
}

QString countText(double count) {
  return std::isfinite(count) ? QLocale(QLocale::English).toString(qRound64(count)) : dash();
}

QString decimalText(double value) {
  const double size = std::abs(value);
  if (!(size < 99.95) || size == 0) return countText(value);
  if (size < 0.1) return QString::number(value, 'g', 2);
  return QString::number(value, 'f', size < 9.995 ? 2 : 1);
}

QString timeText(const Time& time) { return time.known() ? quantityText(brief_text(time)) : dash(); }

QString ratioText(const std::optional<Ratio>& ratio) { return ratio ? quantityText(brief_text(ratio)) : dash(); }

QString fullText(const Time& time) { return quantityText(full_text(time)); }

QString fullText(const std::optional<Ratio>& ratio) { return quantityText(full_text(ratio)); }

Tone toneOf(const std::optional<Ratio>& speedUp) {
  return !speedUp || !speedUp->differs() ? Tone::Muted : speedUp->is_gain() ? Tone::Good : Tone::Warning;
}

QString percentText(double fraction) {
  return std::isfinite(fraction) ? QString::number(fraction * 100, 'f', 1) + '%' : dash();
}

QString flopText(double flops) { return std::isfinite(flops) ? qt(flops_text(flops)) : dash(); }

QString bytesText(double bytes) { return std::isfinite(bytes) ? qt(bytes_text(bytes)) : dash(); }

QString atText(const NamedSizes& sizes) { return sizes.empty() ? QString() : " at " + qt(to_text(sizes)); }

QString quantityText(std::string_view text) {
  static const QRegularExpression micro(R"((?<=\d )us\b)"), times(R"((?<=\d)x(?=[ ),]|$))");
  return qt(text).replace(micro, "µs").replace(times, "×");
}

QString wordsOf(std::string_view identifier) { return qt(identifier).replace('_', ' '); }

QString capitalized(QString text) { return text.isEmpty() ? text : text.replace(0, 1, text.front().toUpper()); }

QString plural(qint64 count, const QString& noun) {
  return countText(static_cast<double>(count)) + ' ' + noun + (count == 1 ? "" : "s");
}

QString plainTip(const QString& text) {
  if (text.isEmpty()) return {};
  const QString wrapping = text.size() > 160 ? "pre-wrap" : "pre";
  return "<p style='white-space:" + wrapping + "'>" + text.toHtmlEscaped() + "</p>";
}

QString qt(std::string_view text) { return QString::fromUtf8(text.data(), static_cast<qsizetype>(text.size())); }

QString pathText(const std::filesystem::path& path) { return QFile::decodeName(path.c_str()); }

std::filesystem::path toPath(const QString& text) { return QFile::encodeName(text).toStdString(); }

}  // namespace tilesmith::ui
