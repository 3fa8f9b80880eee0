// A function for each command. Each returns the exit status, or throws.
#pragma once

#include "arguments.h"

namespace tilesmith::cli {

int inspect_command(const Arguments& arguments);
int tasks_command(const Arguments& arguments);
int workloads_command(const Arguments& arguments);
int tune_command(const Arguments& arguments);

int export_model_command(const Arguments& arguments);
int run_command(const Arguments& arguments);
int check_command(const Arguments& arguments);
int bench_command(const Arguments& arguments);
int explain_command(const Arguments& arguments);
int timeline_command(const Arguments& arguments);
int report_command(const Arguments& arguments);
int probe_command(const Arguments& arguments);

int trials_command(const Arguments& arguments);
int show_command(const Arguments& arguments);
int compare_command(const Arguments& arguments);
int pin_command(const Arguments& arguments);
int unpin_command(const Arguments& arguments);

int records_export_command(const Arguments& arguments);
int records_distill_command(const Arguments& arguments);
int records_import_command(const Arguments& arguments);
int records_merge_command(const Arguments& arguments);

}  // namespace tilesmith::cli
