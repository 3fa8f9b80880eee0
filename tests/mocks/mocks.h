// Workers and kernels that misbehave on request, and a look at the processes that a test has started.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "runner/messages.h"

namespace tilesmith::testing {

constexpr int64_t kFaultyKernelElements = 64;

// faulty_kernel.c with one of its faults. Any other name gives a sound kernel, whose code is that name.
message::TrialLibrary faulty_library(const std::string& fault);

// The shell command for mock_worker.cpp with these arguments.
std::string mock_worker(const std::string& arguments);

// Children, their children and so on, parents first.
std::vector<pid_t> descendants_of(pid_t process);
bool is_running(pid_t process);

// Whether `condition` comes to hold within half a minute.
bool eventually(const std::function<bool()>& condition);

}  // namespace tilesmith::testing
