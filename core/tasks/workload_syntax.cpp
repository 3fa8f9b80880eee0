#include "tasks/workload_syntax.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

namespace tilesmith::syntax {
namespace {

// These bound the depth of every later recursion.
constexpr size_t kMaxLineTokens = 1000;
constexpr int kMaxNesting = 64;
constexpr size_t kMaxLines = 256;

struct Token {
  enum class Kind { Number, Name, Symbol, End };

  Kind kind = Kind::End;
  Place place;
  std::string_view text;
};

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

// Gives a line's tokens at a time. A line goes on while a bracket is open.
class Lexer {
 public:
  explicit Lexer(std::string_view text) : rest_(text) {
    if (rest_.starts_with("\xFF\xFE") || rest_.starts_with("\xFE\xFF")) {
      throw Fault{place_, "the text is in UTF-16; save it as UTF-8"};
    }
    if (rest_.starts_with("\xEF\xBB\xBF")) rest_.remove_prefix(3);
  }

  bool done() const { return rest_.empty(); }

  std::vector<Token> line() {
    std::vector<Token> tokens;
    std::vector<Token> open;
    for (skip_blanks(); !done(); skip_blanks()) {
      const bool is_break = rest_.front() == '\n' || rest_.front() == '\r';
      if (open.empty() && (is_break || rest_.front() == ';')) break;
      if (is_break) {
        skip_end();
        continue;
      }
      const Token& token = tokens.emplace_back(next());
      if (token.text == "(" || token.text == "[") open.push_back(token);
      if ((token.text == ")" || token.text == "]") && !open.empty()) open.pop_back();
      if (token.text == "=" && !open.empty()) break;
      if (tokens.size() > kMaxLineTokens) {
        throw Fault{token.place, fmt::format("a line has at most {} words and signs", kMaxLineTokens)};
      }
    }
    if (!open.empty()) throw Fault{open.back().place, fmt::format("this '{}' is never closed", open.back().text)};
    tokens.push_back({Token::Kind::End, place_, {}});
    if (!done()) skip_end();
    return tokens;
  }

 private:
  Token take(Token::Kind kind, size_t length) {
    const Token token{kind, place_, rest_.substr(0, length)};
    rest_.remove_prefix(token.text.size());
    place_.column += static_cast<int>(token.text.size());
    return token;
  }

  void skip_blanks() {
    constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
    while (rest_.starts_with(' ') || rest_.starts_with('\t') || rest_.starts_with(kNoBreakSpace)) {
      rest_.remove_prefix(rest_.starts_with(kNoBreakSpace) ? kNoBreakSpace.size() : 1);
      ++place_.column;
    }
    if (rest_.starts_with('#')) rest_.remove_prefix(std::min(rest_.find_first_of("\r\n"), rest_.size()));
  }

  void skip_end() {
    place_ = rest_.starts_with(';') ? Place{place_.line, place_.column + 1} : Place{place_.line + 1, 1};
    rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : 1);
  }

  size_t word_length(bool is_number) const {
    size_t length = 1;
    for (; length < rest_.size(); ++length) {
      const char letter = rest_[length];
      const bool is_exponent_sign = (letter == '-' || letter == '+') && (rest_[length - 1] | 0x20) == 'e';
      if (!is_letter(letter) && !is_digit(letter) && !(is_number && (letter == '.' || is_exponent_sign))) break;
    }
    return length;
  }

  Token next() {
    const char first = rest_.front();
    if (is_letter(first)) return take(Token::Kind::Name, word_length(false));
    if (is_digit(first) || first == '.') return take(Token::Kind::Number, word_length(true));
    for (const std::string_view symbol : {"<=", ">=", "==", "!="}) {
      if (rest_.starts_with(symbol)) return take(Token::Kind::Symbol, 2);
    }
    if (std::string_view("()[],+-*/%<>=").find(first) != std::string_view::npos) return take(Token::Kind::Symbol, 1);
    if (first < ' ' || first > '~') throw Fault{place_, "outside comments, write only ASCII letters, digits and signs"};
    throw Fault{place_, fmt::format("'{}' has no meaning here", first)};
  }

  std::string_view rest_;
  Place place_;
};

class Parser {
 public:
  explicit Parser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  Line line() {
    Line line;
    while (peek().kind != Token::Kind::End && peek().text != "=") line.left.push_back(primary());
    if (peek().kind == Token::Kind::End) return line;
    if (line.left.empty()) expected("a name");
    ++next_;
    if (starts_reduction()) line.right.push_back(primary());
    line.right.push_back(expression());
    if (peek().kind != Token::Kind::End) {
      expected("an operator or the end of the line; a reduction comes straight after the '='");
    }
    return line;
  }

 private:
  const Token& peek(size_t ahead = 0) const { return tokens_[std::min(next_ + ahead, tokens_.size() - 1)]; }

  [[noreturn]] void expected(std::string_view what) const {
    const std::string found =
        peek().kind == Token::Kind::End ? "the line ends" : fmt::format("found '{}'", peek().text);
    throw Fault{peek().place, fmt::format("{}, but expected {}", found, what)};
  }

  bool accept(std::string_view symbol) {
    if (peek().text != symbol) return false;
    ++next_;
    return true;
  }

  // "max(k) X[i, k]" is a reduction, and "max(i, 3) - 1" is not: that starts with an axis that is in use already.
  bool starts_reduction() const {
    const std::string_view word = peek().text;
    if (peek(1).text != "(") return false;
    if (word == "sum" || word == "product") return true;
    if ((word != "max" && word != "min") || peek(2).kind != Token::Kind::Name) return false;
    const std::string_view after = peek(3).text;
    const auto left = std::span(tokens_).first(next_);
    return (after == ")" || after == "," || after == "<") && std::ranges::count(left, peek(2).text, &Token::text) == 0;
  }

  static Node node_of(Node::Kind kind, const Token& token) { return {kind, token.place, std::string(token.text), {}}; }

  Node expression(size_t level = 0) {
    static constexpr std::array<std::string_view, 3> kLevels{" < <= > >= == != ", " + - ", " * / % "};
    if (level == kLevels.size()) return primary();
    Node left = expression(level + 1);
    while (peek().kind == Token::Kind::Symbol &&
           kLevels[level].find(fmt::format(" {} ", peek().text)) != std::string_view::npos) {
      Node joined = node_of(Node::Kind::Operator, tokens_[next_++]);
      joined.operands.push_back(std::move(left));
      joined.operands.push_back(expression(level + 1));
      left = std::move(joined);
    }
    return left;
  }

  std::vector<Node> list(std::string_view close) {
    std::vector<Node> items;
    while (!accept(close)) {
      items.push_back(expression());
      if (peek().text != close && !accept(",")) expected(fmt::format("',' or '{}'", close));
    }
    return items;
  }

  Node primary() {
    if (++nesting_ > kMaxNesting) throw Fault{peek().place, fmt::format("nesting is at most {} deep", kMaxNesting)};
    const Token token = peek();
    Node node = node_of(token.kind == Token::Kind::Number ? Node::Kind::Number : Node::Kind::Name, token);
    if (accept("(")) {
      node = expression();
      if (!accept(")")) expected("')'");
    } else if (accept("-")) {
      node.kind = Node::Kind::Operator;
      node.operands.push_back(primary());
    } else if (token.kind == Token::Kind::Number || token.kind == Token::Kind::Name) {
      ++next_;
      if (token.kind == Token::Kind::Name && (peek().text == "[" || peek().text == "(")) {
        const bool is_element = tokens_[next_++].text == "[";
        node.kind = is_element ? Node::Kind::Element : Node::Kind::Call;
        node.operands = list(is_element ? "]" : ")");
      }
    } else {
      expected("a name, a number or '('");
    }
    --nesting_;
    return node;
  }

  std::vector<Token> tokens_;  // the last is an End
  size_t next_ = 0;
  int nesting_ = 0;
};

}  // namespace

std::vector<Line> parse_lines(std::string_view text) {
  std::vector<Line> lines;
  for (Lexer lexer(text); !lexer.done();) {
    Line line = Parser(lexer.line()).line();
    if (line.left.empty()) continue;
    if (lines.size() == kMaxLines) {
      throw Fault{line.left.front().place, fmt::format("a workload has at most {} lines", kMaxLines)};
    }
    lines.push_back(std::move(line));
  }
  return lines;
}

}  // namespace tilesmith::syntax
