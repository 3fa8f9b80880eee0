#include "widgets/syntax.h"

#include <QRegularExpression>
#include <map>
#include <vector>

#include "theme/theme.h"

namespace tilesmith::ui {
namespace {

struct Rule {
  Rule(const char* text, Tone color) : pattern(text), tone(color) {}
  QRegularExpression pattern;
  Tone tone;
};

// A later rule paints over an earlier one.
const std::vector<Rule>& rulesOf(Language language) {
  const char* number = R"((?<![\w.])-?(0x[0-9A-Fa-f]+|\d+(\.\d+)?(e[-+]?\d+)?)\b)";
  static const std::map<Language, std::vector<Rule>> rules{
      {Language::Formula,
       {{number, Tone::Warning},
        {R"(\b\w+(?=\())", Tone::Violet},
        {R"(\b(float32|int32|int64|bool|const|dim|input|output|if|else|where)\b)", Tone::Teal},
        {"#.*", Tone::Muted}}},
      {Language::Steps,
       {{number, Tone::Warning}, {R"(^\w+)", Tone::Violet}, {R"(\b(parallel|unrolled|vector)\b)", Tone::Good}}},
      {Language::Loops,
       {{number, Tone::Warning},
        {R"(\b\w+(?=\())", Tone::Accent},
        {R"(\b(for|in|if|else)\b)", Tone::Violet},
        {R"(\b(pack|prefetch|allocate|local)\b)", Tone::Teal},
        {R"(\b(parallel|unrolled|vector)\b)", Tone::Good},
        {"(#|//).*", Tone::Muted}}},
      {Language::Llvm,
       {{number, Tone::Warning},
        {R"(<\d+ x \w+>|\b(i\d+|float|ptr|void|label)\b)", Tone::Teal},
        {R"((?<== )[a-z]+|^\s*(define|declare|store|br|ret|call|tail|attributes|target)\b)", Tone::Violet},
        {R"(@[\w.]+|^[\w.]+:)", Tone::Accent},
        {";.*", Tone::Muted}}},
      {Language::Assembly,
       {{number, Tone::Warning},
        {R"(%\w+|\b([xyz]mm\d+|[vqx]\d+|r[a-ds][xip]|r\d+d?)\b)", Tone::Teal},
        {R"(^\s+[a-z][\w.]*)", Tone::Violet},
        {R"(^\s+(vfn?m(add|sub)\w*|fml[as]))", Tone::Good},
        {R"(\.L\w+|^[\w.]+:)", Tone::Accent},
        {R"(^\s+\.[a-z].*|(# |//).*)", Tone::Muted},
        {R"(\b(Spill|Reload)\b)", Tone::Bad}}}};
  return rules.at(language);
}

}  // namespace

Language languageOf(ScheduleView view) {
  constexpr Language languages[] = {Language::Steps, Language::Loops, Language::Llvm, Language::Assembly};
  return languages[static_cast<size_t>(view)];
}

QStringList scheduleViewTitles() { return {"Steps", "Loops", "LLVM IR", "Assembly"}; }

QList<QTextLayout::FormatRange> highlight(const QString& line, Language language) {
  QList<QTextLayout::FormatRange> ranges;
  for (const Rule& rule : rulesOf(language)) {
    QTextCharFormat format;
    format.setForeground(theme().color(rule.tone));
    for (const QRegularExpressionMatch& match : rule.pattern.globalMatch(line)) {
      ranges.append({static_cast<int>(match.capturedStart()), static_cast<int>(match.capturedLength()), format});
    }
  }
  return ranges;
}

}  // namespace tilesmith::ui
