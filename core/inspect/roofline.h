// The limit that binds a kernel, and how near it comes to it. `bench`, the Profile page and `explain` all show this.
//
// Each of the three limits is a time that the kernel's work cannot go below, and is timed as a bare loop in turns with
// the kernel. A disturbance only slows a bare loop, so a limit is its best turn.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "compute/arithmetic_kind.h"
#include "inspect/timing.h"
#include "schedule/steps.h"
#include "tasks/program.h"

namespace tilesmith {

class Measurer;
struct PhaseSamples;
struct Subject;

enum class Limit { Compute, Memory, Overhead };
enum class MemoryLevel { L1, L2, L3, Main };

std::string_view to_string(Limit limit);        // "compute", "memory", "overhead"
std::string_view to_string(MemoryLevel level);  // "L1", "L2", "L3", "memory"

// Times are for one call.
struct Roofline {
  double flops = 0;                     // that really run; see KernelWork
  int64_t bytes = 0;                    // of its arguments and packed weights, that it really touches
  int64_t weight_bytes = 0;             // the constants among them
  MemoryLevel level = MemoryLevel::L1;  // the furthest that holds them between runs
  Time time;                            // of the kernel alone
  bool busy = false;                    // the machine disturbed its turns

  double flops_per_second = 0;  // the ceiling in those turns; 0 if the runner gave none
  double compute_ms = 0;        // its operations at that rate
  double memory_ms = 0;         // to read its bytes once, from wherever they are when it starts
  double overhead_ms = 0;       // to start its phases and wait for their threads

  ArithmeticKind arithmetic = ArithmeticKind::Float32;  // of the task
  std::string instruction = "multiply-adds";            // that the ceiling is timed with: "vpmaddwd + vpaddd"

  bool known() const { return flops_per_second > 0; }
  Limit limit() const;
  double limit_ms() const;
  double share() const { return time.known() ? limit_ms() / time.ms : 0; }  // of the limit, from 0 to 1
  double room_ms() const { return known() ? time.ms - limit_ms() : 0; }
  double intensity() const { return bytes > 0 ? flops / static_cast<double>(bytes) : 0; }  // FLOP a byte
};

// The task with its trials at other sizes, at which a program calls it. Its kernel stays the same.
Task task_at(Task task, std::span<const int64_t> sizes);

// Throws UserError if the schedule fails, and Cancelled if stopped. `phases` gets what Subject::sampling_seconds asks
// for.
Roofline time_roofline(Subject subject, const Steps& steps, Measurer& measurer, const std::stop_token& stop = {},
                       std::vector<PhaseSamples>* phases = nullptr);

// "231 MFLOP" and "192 GFLOP/s", or for integers "231 MOP" and "384 GOP/s"
std::string work_text(double operations, ArithmeticKind arithmetic);
std::string rate_text(double operations_per_second, ArithmeticKind arithmetic);

// "compute", "memory (L2)", "overhead" or "-"
std::string limit_text(const Roofline& roofline);
std::string share_text(const Roofline& roofline);  // "62%" or "-"
// "Its 231 MFLOP need 1.20 ms at the 192 GFLOP/s that a bare loop of multiply-adds reached beside it."
std::string limit_sentence(const Roofline& roofline);
// {"limit", "share_of_limit", "limit_ms", "compute_ms", "memory_ms", "overhead_ms", "flops_run", ...}
nlohmann::ordered_json to_json(const Roofline& roofline);

}  // namespace tilesmith
