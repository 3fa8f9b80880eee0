#include "interruption.h"

#include <semaphore.h>

#include <chrono>
#include <csignal>
#include <cstdlib>

namespace tilesmith::cli {
namespace {

using Clock = std::chrono::steady_clock;

// `timeout` signals a process and then its group, which is one request, not two.
constexpr auto kSameRequest = std::chrono::milliseconds(300);

sem_t signals;  // posting to it is all that a handler may safely do

void handle_with(void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
}

}  // namespace

Interruption::Interruption() {
  sem_init(&signals, 0, 0);
  watcher_ = std::jthread([this](const std::stop_token& finished) { watch(finished); });
  handle_with([](int) { sem_post(&signals); });
}

Interruption::~Interruption() {
  handle_with(SIG_DFL);
  watcher_.request_stop();
  sem_post(&signals);
}

void Interruption::watch(const std::stop_token& finished) {
  Clock::time_point first;
  while (true) {
    if (sem_wait(&signals) != 0) continue;
    if (finished.stop_requested()) return;
    if (!stop_.stop_requested()) first = Clock::now();
    if (Clock::now() - first > kSameRequest) std::_Exit(kInterruptedStatus);
    stop_.request_stop();
  }
}

}  // namespace tilesmith::cli
