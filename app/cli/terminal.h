// All that the program prints. Results go to standard output, and progress and messages to standard error. Names
// come from users' files, so control characters never reach the terminal.
#pragma once

#include <chrono>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "arguments.h"

namespace tilesmith::cli {

using Json = nlohmann::ordered_json;
using Lines = std::vector<std::string>;

// These end the last line if the text does not.
void print_result(std::string_view text);
void print_message(std::string_view text);
void print_notice(const Arguments& arguments, std::string_view text);  // a message that --quiet drops
void print_warning(std::string_view text);                             // one that it keeps
void print_json(const Json& json);

// Call the first before anything is opened, and the second last. It throws UserError if a result was not written.
void prepare_output();
void finish_output();

std::string counted(int64_t count, std::string_view noun);  // "1 task", "24 tasks"
std::string bar(double fraction, int width);

class Table {
 public:
  // A title that starts with '>' aligns its column to the right. If all are empty, there is no heading.
  explicit Table(const Lines& titles);

  void add(Lines cells);
  // Shortens the widest text column, if that is what it takes to fit.
  Lines lines(size_t width) const;
  void print() const;

 private:
  std::vector<bool> right_;
  std::vector<Lines> rows_;
};

// Lines on standard error that are drawn over and over and then erased, if it is a terminal.
class LiveText {
 public:
  explicit LiveText(const Arguments& arguments);
  ~LiveText() { draw({}); }
  LiveText(const LiveText&) = delete;
  LiveText& operator=(const LiveText&) = delete;

  bool is_live() const { return live_; }
  bool is_due() const;  // whether the last drawing is old enough to replace
  static size_t columns();
  static size_t rows();

  void draw(const Lines& lines);
  void draw_progress(std::string_view activity, int64_t done, int64_t total);

 private:
  bool live_;
  size_t drawn_ = 0;
  std::chrono::steady_clock::time_point drawn_at_;
};

}  // namespace tilesmith::cli
