// Numbers with their units, and the crossing between the engine's text and Qt's.
#pragma once

#include <QString>
#include <filesystem>
#include <limits>
#include <optional>
#include <string_view>

#include "inspect/timing.h"
#include "records/records.h"
#include "theme/theme.h"

namespace tilesmith::ui {

// A number that is not known. Each function below shows it as a dash.
inline constexpr double unknown = std::numeric_limits<double>::quiet_NaN();

QString timeText(double ms);                        // "412 µs", "20.3 ms", "1.25 s"
QString clockText(double seconds);                  // "45 s", "2 min 5 s", "1 h 20 min"
QString countText(double count);                    // "1,840"
QString decimalText(double value);                  // three significant digits, or all of the whole part
QString percentText(double fraction);               // "12.5%"
QString flopText(double flops);                     // "231 MFLOP"
QString bytesText(double bytes);                    // "1.50 MiB"
QString plural(qint64 count, const QString& noun);  // "1 trial", "1,840 trials"

inline QString tickText(double ms) { return timeText(ms); }  // for an axis of times

// As inspect/timing.h words them, for a cell and in full.
QString timeText(const Time& time);
QString ratioText(const std::optional<Ratio>& ratio);
QString fullText(const Time& time);
QString fullText(const std::optional<Ratio>& ratio);
Tone toneOf(const std::optional<Ratio>& speedUp);

QString atText(const NamedSizes& sizes);  // " at batch=1, length=64", or nothing

QString quantityText(std::string_view text);   // the engine's "412 us" and "1.3x", with their proper signs
QString wordsOf(std::string_view identifier);  // "wrong_answer" gives "wrong answer"
QString capitalized(QString text);

inline double known(double ms) { return ms > 0 ? ms : unknown; }  // the engine gives 0 for a time that it lacks

// A tooltip that shows `text` as it is, whatever markup it holds.
QString plainTip(const QString& text);

QString qt(std::string_view text);
QString pathText(const std::filesystem::path& path);
std::filesystem::path toPath(const QString& text);

}  // namespace tilesmith::ui
