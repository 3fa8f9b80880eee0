// Colours one line of code at a time.
#pragma once

#include <QList>
#include <QTextLayout>

namespace tilesmith::ui {

enum class Language { Text, Formula, Steps, Loops, Llvm, Assembly };

QList<QTextLayout::FormatRange> highlight(const QString& line, Language language);

}  // namespace tilesmith::ui
