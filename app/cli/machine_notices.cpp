#include "machine_notices.h"

#include <fmt/format.h>

#include "records/file_system.h"
#include "terminal.h"

namespace tilesmith::cli {

std::optional<std::string> threads_notice(const CpuCounts& counts, int given) {
  const int threads = counts.default_threads();
  const int better = counts.recommended_threads();
  const std::string limit =
      fmt::format("A CPU limit allows the time of {:g} of the {} CPUs", counts.limit, counts.cpus);
  if (given > threads && counts.is_limited()) {
    return fmt::format("{}, so {} threads will be held up. --threads {} fits.", limit, given, better);
  }
  if (given > 0) return std::nullopt;
  if (better < threads) {
    return fmt::format("Tuning for {} threads, which share {}. We recommend --threads {}, which has its own trials.",
                       threads, counted(better, "core"), better);
  }
  if (counts.is_limited()) return fmt::format("{}, so tuning is for {}.", limit, counted(threads, "thread"));
  return std::nullopt;
}

std::optional<std::string> store_notice(const Session& session) {
  const std::filesystem::path& store = session.settings().store;
  const auto type = network_file_system(store);
  if (!type) return std::nullopt;
  return fmt::format(
      "{} is on {}, so it uses a slower journal, and relies on that file system's locks. --db can name a local store.",
      store.string(), *type);
}

}  // namespace tilesmith::cli
