#include <nlohmann/json.hpp>

#include "base/whole_file.h"
#include "commands.h"
#include "interruption.h"
#include "opening.h"
#include "session/report.h"
#include "terminal.h"

namespace tilesmith::cli {

int report_command(const Arguments& arguments) {
  constexpr double kBenchSeconds = 2;
  const Session session(arguments.settings);
  const ModelPtr model = open_all(arguments).front();
  notice_missing_store(arguments);
  WholeFile file(arguments.output);  // first, so that a wrong path costs no timing
  LiveText live(arguments);
  const Interruption interruption;
  const Report report = gather_report(
      session, model, arguments.peers, arguments.tuning.seconds.value_or(kBenchSeconds), interruption.token(),
      [&](std::string_view activity, int64_t done, int64_t total) { live.draw_progress(activity, done, total); });
  live.draw({});
  file.write(as_byte_view(report_html(report)));
  file.commit();
  if (arguments.json) {
    print_json({{"file", arguments.output}, {"busy", report.benchmark.record.busy}});
  } else {
    print_notice(arguments, fmt::format("Wrote {}.", arguments.output));
  }
  return 0;
}

}  // namespace tilesmith::cli
