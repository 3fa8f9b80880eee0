// The text form of a workload as a tree, before any name has a meaning. Only the workload_* files read it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tilesmith::syntax {

struct Place {
  int line = 1;
  int column = 1;
};

// What parsing and its callers throw, until parse_workload() adds the file's name.
struct Fault {
  Place place;
  std::string text;
};

struct Node {
  enum class Kind {
    Number,
    Name,
    Element,   // text[operands]
    Call,      // text(operands)
    Operator,  // with one or two operands
  };

  Kind kind = Kind::Name;
  Place place;
  std::string text;
  std::vector<Node> operands;
};

// A line is terms side by side, with at most one "=": `input int64 rows[64]`, or `C[i] = sum(k) A[i, k]`.
struct Line {
  std::vector<Node> left;
  std::vector<Node> right;
};

std::vector<Line> parse_lines(std::string_view text);

}  // namespace tilesmith::syntax
