// The text form of a workload, which resources/docs/workloads.md describes:
//
//   input A[512, 256]
//   const B[256, 128]
//   C[i, j] = sum(k) A[i, k] * B[k, j]
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "tasks/workload.h"

namespace tilesmith {

// The message is "FILE:LINE:COLUMN: FAULT". Lines and columns count from 1.
class WorkloadTextError : public UserError {
 public:
  WorkloadTextError(const std::string& file, int at_line, int at_column, const std::string& text)
      : UserError(fmt::format("{}:{}:{}: {}", file, at_line, at_column, text)),
        line(at_line),
        column(at_column),
        fault(text) {}

  int line;
  int column;
  std::string fault;
};

// `file` names the text in messages, and its stem names the workload. `dims` overrides the text's `dim` lines.
Workload parse_workload(std::string_view text, const std::string& file,
                        const std::map<std::string, int64_t>& dims = {});

}  // namespace tilesmith
