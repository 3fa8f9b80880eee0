// Runners as Slurm tasks.
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

#include "measure/worker_pool.h"
#include "runner/worker.h"

namespace tilesmith {
namespace {

bool has_option(const std::string& options, const std::string& name) {
  std::istringstream words(options);
  for (std::string word; words >> word;) {
    std::erase_if(word, [](char letter) { return letter == '\'' || letter == '"'; });
    if (word.substr(0, word.find('=')) == name) return true;
  }
  return false;
}

// A step that asks for no memory takes all that its allocation has on the node, and the next one waits for it.
// With --mem=0 it may use as much, and holds none. Outside an allocation, that would ask for the whole node's.
bool should_share_memory(const std::string& options) {
  const auto is_set = [](const char* variable) { return std::getenv(variable) != nullptr; };
  const bool is_step = is_set("SLURM_JOB_ID") || is_set("SLURM_JOBID") || has_option(options, "--jobid");
  return is_step && !has_option(options, "--mem") && !has_option(options, "--mem-per-cpu") &&
         !has_option(options, "--mem-per-gpu");
}

}  // namespace

// Without -u, srun holds data back until a newline. With --exact, each step takes only its own CPUs of an allocation.
std::vector<std::string> slurm_runners(int count, const std::string& srun_options) {
  const std::string command = fmt::format("srun -u --quiet --nodes=1 --ntasks=1 --exact --job-name=tilesmith {}{}{}{}",
                                          should_share_memory(srun_options) ? "--mem=0 " : "", srun_options,
                                          srun_options.empty() ? "" : " ", worker_program(kRunnerProgram));
  return std::vector<std::string>(static_cast<size_t>(std::max(count, 0)), command);
}

}  // namespace tilesmith
