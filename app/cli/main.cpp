#include <cerrno>
#include <cstdio>
#include <cstring>
#include <iostream>
#include <new>

#include "arguments.h"
#include "base/cancel.h"
#include "base/error.h"
#include "interruption.h"
#include "terminal.h"

namespace {

int report(const std::string& message, int status) {
  std::fflush(stdout);
  tilesmith::cli::print_message("tilesmith: " + message);
  return status;
}

}  // namespace

int main(int count, char** words) {
  using namespace tilesmith;
  try {
    const cli::Arguments arguments = cli::parse_arguments(count, words);
    const int status = arguments.command != nullptr ? arguments.command(arguments) : 0;
    if (!std::cout.flush() || std::ferror(stdout) != 0) fail("cannot write the result: {}", std::strerror(errno));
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
