#include "terminal.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/error.h"
#include "inspect/short_name.h"

namespace tilesmith::cli {
namespace {

constexpr size_t kGap = 2;
constexpr size_t kNarrowestColumn = 16;

bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }
size_t width_of(std::string_view text) { return std::ranges::count_if(text, starts_character); }

std::string shortened(std::string text, size_t width) {
  if (width_of(text) <= width) return text;
  size_t end = 0;
  for (size_t kept = 0; !starts_character(text[end]) || ++kept + 2 <= width;) ++end;
  return text.substr(0, end) + "..";
}

std::string printable(std::string_view text, std::string_view kept) {
  std::string result(text);
  for (char& letter : result) {
    const bool is_control = (letter & 0xE0) == 0 || letter == '\x7F';
    if (is_control && kept.find(letter) == std::string_view::npos) letter = '?';
  }
  return result;
}

int result_error = 0;  // why a write to standard output first failed

void flush_results() {
  if (std::fflush(stdout) != 0 && result_error == 0) result_error = errno;
}

void write(std::FILE* stream, std::string_view text) {
  const bool failed = std::fwrite(text.data(), 1, text.size(), stream) != text.size();
  if (failed && stream == stdout && result_error == 0) result_error = errno;
}

void write_lines(std::FILE* stream, std::string_view text) {
  write(stream, printable(text, "\n\t") + (text.ends_with('\n') ? "" : "\n"));
}

winsize window_of(int descriptor) {
  winsize window{};
  if (ioctl(descriptor, TIOCGWINSZ, &window) != 0 || window.ws_col == 0 || window.ws_row == 0) return {24, 80, 0, 0};
  return window;
}

bool can_draw() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace

void print_result(std::string_view text) { write_lines(stdout, text); }

void print_message(std::string_view text) {
  flush_results();
  write_lines(stderr, text);
}

void print_notice(const Arguments& arguments, std::string_view text) {
  if (!arguments.quiet) print_message(text);
}

void print_warning(std::string_view text) { print_message(fmt::format("tilesmith: warning: {}", text)); }

void print_json(const Json& json) { write(stdout, json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n"); }

void prepare_output() {
  // A closed stream's number would go to the next file that is opened, and our text into that file.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
  std::signal(SIGXFSZ, SIG_IGN);  // a file past `ulimit -f` is then a failed write like any other
}

void finish_output() {
  flush_results();
  if (std::ferror(stdout) == 0) return;
  fail("cannot write the result: {}", std::strerror(result_error != 0 ? result_error : errno));
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string bar(double fraction, int width) {
  const auto filled = static_cast<size_t>(std::lround(std::clamp(fraction, 0.0, 1.0) * width));
  return fmt::format("[{:.<{}}]", std::string(filled, '#'), width);
}

Table::Table(const Lines& titles) {
  Lines heading;
  for (const std::string& title : titles) {
    right_.push_back(title.starts_with('>'));
    heading.push_back(title.substr(right_.back() ? 1 : 0));
  }
  if (!std::ranges::all_of(heading, &std::string::empty)) add(heading);
}

void Table::add(Lines cells) {
  for (std::string& cell : cells) cell = printable(cell, "");
  cells.resize(right_.size());
  rows_.push_back(std::move(cells));
}

Lines Table::lines(size_t width) const {
  std::vector<size_t> widths(right_.size());
  for (const Lines& row : rows_) {
    for (size_t c = 0; c < row.size(); ++c) widths[c] = std::max(widths[c], width_of(row[c]));
  }
  const size_t total = std::accumulate(widths.begin(), widths.end(), kGap * (widths.size() - 1));
  size_t& widest = *std::ranges::max_element(widths);
  if (total > width && widest > kNarrowestColumn) widest -= std::min(total - width, widest - kNarrowestColumn);

  const auto narrowed = static_cast<size_t>(&widest - widths.data());
  Lines names;
  for (const Lines& row : rows_) names.push_back(row[narrowed]);
  const auto fits = [&](const std::string& text) { return width_of(text) <= widest; };

  Lines lines;
  for (const Lines& row : rows_) {
    std::string& line = lines.emplace_back();
    for (size_t c = 0; c < row.size(); ++c) {
      const std::string cell = shortened(c == narrowed ? short_name(row[c], names, "..", fits) : row[c], widths[c]);
      const std::string padding(widths[c] - width_of(cell), ' ');
      line += (right_[c] ? padding + cell : cell + padding) + std::string(kGap, ' ');
    }
    line.erase(line.find_last_not_of(' ') + 1);
  }
  return lines;
}

void Table::print() const {
  // A table with no heading holds facts, which are better wrapped than cut.
  const bool fit = isatty(STDOUT_FILENO) != 0 && std::ranges::count(right_, true) > 0;
  for (const std::string& line : lines(fit ? window_of(STDOUT_FILENO).ws_col : std::numeric_limits<size_t>::max())) {
    print_result(line);
  }
}

LiveText::LiveText(const Arguments& arguments) : live_(!arguments.quiet && can_draw()) {}

bool LiveText::is_due() const { return std::chrono::steady_clock::now() - drawn_at_ > std::chrono::milliseconds(100); }

size_t LiveText::columns() { return std::max<size_t>(window_of(STDERR_FILENO).ws_col - 1, kNarrowestColumn); }

size_t LiveText::rows() { return window_of(STDERR_FILENO).ws_row; }

void LiveText::draw(const Lines& lines) {
  if (!live_ || (lines.empty() && drawn_ == 0)) return;
  // The cursor goes back by lines, so none may wrap or scroll away.
  std::string text = drawn_ > 0 ? fmt::format("\r\x1B[{}A", drawn_) : "\r";
  drawn_ = std::min(lines.size(), rows() - 1);
  for (size_t i = 0; i < drawn_; ++i) text += shortened(printable(lines[i], ""), columns()) + "\x1B[K\n";
  write(stderr, text + "\x1B[J");
  drawn_at_ = std::chrono::steady_clock::now();
}

void LiveText::draw_progress(std::string_view activity, int64_t done, int64_t total) {
  if (!is_due()) return;
  const double fraction = static_cast<double>(done) / static_cast<double>(std::max<int64_t>(total, 1));
  draw({fmt::format("{} {} {} of {}", bar(fraction, 24), activity, done, total)});
}

}  // namespace tilesmith::cli
