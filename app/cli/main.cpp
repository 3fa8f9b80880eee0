#include <new>

#include "arguments.h"
#include "base/cancel.h"
#include "base/error.h"
#include "contradictions.h"
#include "interruption.h"
#include "terminal.h"

namespace {

int report(const std::string& message, int status) {
  tilesmith::cli::print_message("tilesmith: " + message);
  return status;
}

}  // namespace

int main(int count, char** words) {
  using namespace tilesmith;
  cli::prepare_output();
  try {
    const cli::Arguments arguments = cli::parse_arguments(count, words);
    cli::warn_of_repeats(arguments);
    const int status = arguments.command != nullptr ? arguments.command(arguments) : 0;
    cli::finish_output();
    return status;
  } catch (const UserError& error) {
    return report(error.what(), static_cast<int>(error.kind()));
  } catch (const Cancelled&) {
    return report("interrupted", cli::kInterruptedStatus);
  } catch (const InternalError& error) {
    return report(fmt::format("{}\nThis is a bug in Tilesmith.", error.what()), 1);
  } catch (const std::bad_alloc&) {
    return report("out of memory", 1);
  } catch (const std::exception& error) {
    return report(error.what(), 1);
  }
}
