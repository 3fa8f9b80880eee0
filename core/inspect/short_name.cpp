#include "inspect/short_name.h"

#include <algorithm>

namespace tilesmith {

std::string short_name(const std::string& name, const std::vector<std::string>& others, std::string_view ellipsis,
                       const std::function<bool(const std::string&)>& fits) {
  if (fits(name)) return name;
  struct Word {
    std::string_view text;
    bool tells = false;
    bool shown = true;
  };
  std::vector<Word> words;
  for (size_t start = 0; start <= name.size(); start += words.back().text.size() + 1) {
    words.push_back({std::string_view(name).substr(start, name.find(' ', start) - start)});
  }
  for (const std::string& other : others) {
    const auto [own, its] = std::ranges::mismatch(name, other);
    const bool own_ends = own == name.end() || *own == ' ', its_ends = its == other.end() || *its == ' ';
    const auto word = static_cast<size_t>(std::count(name.begin(), own, ' ') + (own_ends && its_ends ? 1 : 0));
    if (word < words.size()) words[word].tells = true;
  }
  const auto joined = [&] {
    std::string text;
    for (size_t i = 0; i < words.size(); ++i) {
      if (words[i].shown && i > 0 && words[i - 1].shown) text += ' ';
      text += words[i].shown ? words[i].text : words[i - 1].shown ? ellipsis : "";
    }
    return text;
  };
  // Of the words that tell, the last sets it apart from the names that are most like it.
  std::vector<size_t> order;
  for (size_t i = words.size() - 1; i > 0; --i) {
    if (!words[i].tells) order.push_back(i);
  }
  for (size_t i = 1; i < words.size(); ++i) {
    if (words[i].tells) order.push_back(i);
  }
  for (const size_t i : order) {
    words[i].shown = false;
    if (fits(joined())) break;
  }
  return joined();
}

}  // namespace tilesmith
