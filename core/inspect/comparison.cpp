#include "inspect/comparison.h"

#include <algorithm>
#include <cctype>

#include "inspect/edit_script.h"
#include "runner/statistics.h"

namespace tilesmith {
namespace {

using Lines = std::vector<std::string>;

// Stored times were taken at different moments, and drift is corrected only so well.
constexpr double kClearStoredGap = 1.05;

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

// A trial's samples at the machine speed that its corrected time stands for.
std::vector<double> corrected_samples(const Trial& trial) {
  if (trial.samples_ms.empty()) return {trial.ms};
  std::vector<double> samples = trial.samples_ms;
  std::ranges::sort(samples);
  const double middle = median(samples);
  for (double& sample : samples) sample *= middle > 0 ? trial.ms / middle : 1;
  return samples;
}

// Whether the middle halves of two sorted lists lie apart.
bool is_clearly_below(const std::vector<double>& low, const std::vector<double>& high) {
  return low[low.size() - 1 - low.size() / 4] < high[high.size() / 4];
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

Retiming stored_timing(const Trial& first, const Trial& second) {
  Retiming timing{corrected_samples(first), corrected_samples(second), first.ms > 0 ? second.ms / first.ms : 1};
  if (timing.ratio > kClearStoredGap && is_clearly_below(timing.first_ms, timing.second_ms)) {
    timing.verdict = Retiming::Verdict::FirstFaster;
  } else if (timing.ratio < 1 / kClearStoredGap && is_clearly_below(timing.second_ms, timing.first_ms)) {
    timing.verdict = Retiming::Verdict::SecondFaster;
  }
  return timing;
}

std::string_view to_string(Retiming::Verdict verdict) {
  switch (verdict) {
    case Retiming::Verdict::FirstFaster: return "first_faster";
    case Retiming::Verdict::SecondFaster: return "second_faster";
    case Retiming::Verdict::NoClearDifference: break;
  }
  return "no_clear_difference";
}

std::string verdict_text(const Retiming& timing, const std::string& first_name, const std::string& second_name) {
  if (timing.verdict == Retiming::Verdict::NoClearDifference) return "No clear difference";
  std::string text = timing.verdict == Retiming::Verdict::FirstFaster
                         ? fmt::format("{} is {:.2f}x as fast as {}", first_name, timing.ratio, second_name)
                         : fmt::format("{} is {:.2f}x as fast as {}", second_name, 1 / timing.ratio, first_name);
  text[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(text[0])));
  return text;
}

}  // namespace tilesmith
