// Colours one line of code at a time.
#pragma once

#include <QList>
#include <QStringList>
#include <QTextLayout>

#include "inspect/schedule_report.h"

namespace tilesmith::ui {

enum class Language { Formula, Steps, Loops, Llvm, Assembly };

Language languageOf(ScheduleView view);
QStringList scheduleViewTitles();  // follows ScheduleView

QList<QTextLayout::FormatRange> highlight(const QString& line, Language language);

}  // namespace tilesmith::ui
