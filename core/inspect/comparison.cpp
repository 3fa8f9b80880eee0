#include "inspect/comparison.h"

#include <algorithm>
#include <cctype>

#include "inspect/edit_script.h"

namespace tilesmith {
namespace {

using Lines = std::vector<std::string>;

Lines lines_of(std::string_view text) {
  Lines lines;
  while (!text.empty()) {
    const size_t length = std::min(text.find('\n'), text.size());
    lines.emplace_back(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return lines;
}

bool is_word_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '.' || letter == '%';
}

// "%12", "%ymm3" and ".LBB0_4" in either language, a label that opens a line of IR, or AArch64's "v3.4s" and "x9".
bool is_numbered_name(std::string_view word, std::string_view rest, ScheduleView view) {
  if (word.starts_with('%') || word.starts_with(".L") || rest.starts_with(':')) return true;
  return view == ScheduleView::Assembly && word.size() > 1 && std::isdigit(static_cast<unsigned char>(word[1])) != 0 &&
         std::string_view("vqdsxw").find(word[0]) != std::string_view::npos;
}

std::string without_numbering(std::string_view line, ScheduleView view) {
  if (view != ScheduleView::Llvm && view != ScheduleView::Assembly) return std::string(line);
  std::string result;
  while (!line.empty()) {
    const size_t length = std::max<size_t>(std::ranges::find_if_not(line, is_word_letter) - line.begin(), 1);
    std::string word(line.substr(0, length));
    line.remove_prefix(length);
    if (view == ScheduleView::Assembly && word.starts_with("%r")) word = "%r";
    if (is_numbered_name(word, line, view)) {
      std::erase_if(word, [](unsigned char letter) { return std::isdigit(letter) != 0; });
    }
    if (word != " " || !result.ends_with(' ')) result += word;  // comments are aligned with spaces
  }
  return result;
}

Lines comparable(Lines lines, ScheduleView view) {
  for (std::string& line : lines) line = without_numbering(line, view);
  return lines;
}

// Sets lines that only the first text has beside those that only the second has at the same place.
void add_unmatched(std::vector<DiffRow>& rows, Lines& first, Lines& second) {
  for (size_t i = 0; i < std::max(first.size(), second.size()); ++i) {
    const bool in_first = i < first.size();
    const bool in_second = i < second.size();
    const auto kind = !in_first    ? DiffRow::Kind::OnlySecond
                      : !in_second ? DiffRow::Kind::OnlyFirst
                                   : DiffRow::Kind::Changed;
    rows.push_back({kind, in_first ? first[i] : "", in_second ? second[i] : ""});
  }
  first.clear();
  second.clear();
}

}  // namespace

std::vector<Difference> differences(const std::vector<Fact>& first, const std::vector<Fact>& second) {
  std::vector<Difference> result;
  for (const Fact& fact : first) {
    const auto other = std::ranges::find(second, fact.name, &Fact::name);
    const std::string value = other == second.end() ? "-" : other->value;
    if (value != fact.value) result.push_back({fact.name, fact.value, value});
  }
  for (const Fact& fact : second) {
    if (std::ranges::find(first, fact.name, &Fact::name) == first.end()) result.push_back({fact.name, "-", fact.value});
  }
  return result;
}

std::vector<DiffRow> diff_lines(std::string_view first, std::string_view second, ScheduleView view) {
  const Lines a = lines_of(first);
  const Lines b = lines_of(second);
  std::vector<DiffRow> rows;
  Lines only_first;
  Lines only_second;
  auto next_a = a.begin();
  auto next_b = b.begin();
  for (const LineEdit edit : edit_script(comparable(a, view), comparable(b, view))) {
    if (edit == LineEdit::Remove) {
      only_first.push_back(*next_a++);
    } else if (edit == LineEdit::Add) {
      only_second.push_back(*next_b++);
    } else {
      add_unmatched(rows, only_first, only_second);
      rows.push_back({DiffRow::Kind::Same, *next_a++, *next_b++});
    }
  }
  add_unmatched(rows, only_first, only_second);
  return rows;
}

Time corrected_time(const Trial& trial) { return corrected_time(trial.ms, trial.samples_ms, trial.created); }

Time measured_time(const Trial& trial) { return measured_time(trial.samples_ms, trial.created); }

std::optional<Ratio> speedup_of(const Retiming& timing) {
  return speedup_in_turns(timing.first_ms, timing.second_ms, timing.when);
}

std::string_view verdict_name(const std::optional<Ratio>& speedup) {
  if (!speedup || !speedup->differs()) return "no_clear_difference";
  return speedup->is_gain() ? "second_faster" : "first_faster";
}

std::string verdict_text(const std::optional<Ratio>& speedup, const std::string& first_name,
                         const std::string& second_name) {
  if (!speedup) return "No verdict";
  std::string text = interval_text(speedup);
  if (speedup->is_gain()) text = fmt::format("{} is {} as fast as {}", second_name, text, first_name);
  if (speedup->is_loss()) {
    const Ratio inverse{1 / speedup->value, 1 / speedup->high, 1 / speedup->low};
    text = fmt::format("{} is {} as fast as {}", first_name, interval_text(inverse), second_name);
  }
  text[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(text[0])));
  return text;
}

}  // namespace tilesmith
