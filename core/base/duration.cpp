#include "base/duration.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <string>

namespace tilesmith {
namespace {

constexpr double kMostSeconds = 1e8;

// In lower case, with no blanks and with decimal points. "1,000" could be one or a thousand, so it keeps its comma.
std::string plain(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    const size_t digits = std::min(text.find_first_not_of("0123456789", i + 1), text.size()) - (i + 1);
    if (letter == ',' && digits != 3) {
      result += '.';
    } else if (letter != ' ' && letter != '\t') {
      result += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    }
  }
  return result;
}

}  // namespace

std::optional<double> parse_seconds(std::string_view text) {
  static const std::map<std::string, double> kUnits{
      {"ms", 1e-3}, {"s", 1},     {"sec", 1},     {"secs", 1},     {"second", 1}, {"seconds", 1}, {"m", 60},
      {"min", 60},  {"mins", 60}, {"minute", 60}, {"minutes", 60}, {"h", 3600},   {"hour", 3600}, {"hours", 3600}};
  std::string rest = plain(text);
  double seconds = 0;
  do {
    double number = 0;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), number, std::chars_format::fixed);
    rest.erase(0, end - rest.data());
    const std::string word = rest.substr(0, rest.find_first_of("0123456789."));
    const auto unit = kUnits.find(rest.empty() ? "s" : word);
    if (error != std::errc() || unit == kUnits.end() || !(number >= 0 && number * unit->second <= kMostSeconds)) {
      return std::nullopt;
    }
    seconds += number * unit->second;
    rest.erase(0, word.size());
  } while (!rest.empty());
  return seconds;
}

}  // namespace tilesmith
