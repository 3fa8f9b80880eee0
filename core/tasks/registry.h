// Finds workloads by key. A named one's key is a call, such as "matmul(512,512,512)" or
// "conv2d(1,56,56,64,64,3,stride=2,const=W)". An extracted one's is its structural key.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tasks/workload.h"

namespace tilesmith {

// Every parameter of a named workload, with defaults filled in.
using WorkloadArguments = std::map<std::string, int64_t>;

struct NamedWorkload {
  struct Parameter {
    std::string name;
    std::optional<int64_t> fallback;
    int64_t minimum = 1;
  };

  std::string name;
  std::string summary;
  std::string example;  // a call
  std::vector<Parameter> parameters;
  // Throws UserError if the arguments do not fit together.
  std::function<Workload(const WorkloadArguments&)> build;

  std::string signature() const;  // "matmul(m, n, k)"
};

// Whether the text has the form of a call, or of a structural key.
bool is_workload_call(std::string_view text);
bool is_structural_key(std::string_view text);

class WorkloadRegistry {
 public:
  // Holds the workloads that Tilesmith ships.
  WorkloadRegistry();

  // Throws UserError if the name is taken.
  void add_named(NamedWorkload workload);
  // Registers a DAG under its structural key, which is returned. That can never be a function's name.
  std::string add_extracted(Workload workload);

  const std::vector<NamedWorkload>& named() const { return named_; }

  // Throws UserError if the key is malformed or unknown.
  Workload find(std::string_view key) const;

 private:
  std::vector<NamedWorkload> named_;
  std::map<std::string, Workload, std::less<>> extracted_;
};

}  // namespace tilesmith
