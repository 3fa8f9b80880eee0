// Every command of the program, with its options.
#include <algorithm>
#include <limits>

#include "command.h"
#include "commands.h"

namespace tilesmith::cli {
namespace {

constexpr const char* kAtHelp = "The values of the varying sizes at which to time it [the middle typical ones]";
constexpr const char* kSampleHelp = "A sample of an input, to time loops, branches and sizes from data on";

void add_inspect(const Command& program, Arguments& a) {
  const Command inspect = program.add("inspect", "Describe an ONNX file, its nodes and its weights", inspect_command);
  inspect.model();
  inspect.text("--node", "TEXT", "Describe the nodes with this in their name, operator or tensors' names", a.node);
  inspect.flag("--all", "List every node, on a line each", a.all);
  inspect.bindings();
  inspect.common();
}

void add_tasks(const Command& program, Arguments& a) {
  const Command tasks = program.add("tasks", "List the tasks of models, with their weights and times", tasks_command);
  tasks.models().required();
  tasks.flag("--all", "Add the tasks with no reduction", a.all);
  tasks.flag("--formulas", "Print each task's tensor expressions", a.formulas);
  tasks.text("--save", "FILE", "Write all the tasks as a .json file, which stands in for the models", a.output);
  tasks.buffers();
  tasks.partial();
  tasks.bindings();
  tasks.runners();
  tasks.common();
}

void add_tune(const Command& program, Arguments& a) {
  TuneOptions& options = a.tuning;
  const Command tune = program.add("tune", "Search for faster schedules, continuing from the store", tune_command);
  tune.models().required();
  tune.time("--time", "How long to tune, such as 90s or 5m [2m, unless --trials is given]", options.seconds);
  tune.count("--trials", "How many schedules to try", options.trials, 0);
  tune.seed("The seed of the search [0]");
  tune.list("--only", "TASK", "Search only the tasks with this start of a key, or this part of a name", options.only);
  tune.buffers();
  tune.partial();
  tune.group("Search");
  tune.choice("--search", "How candidates are found [guided]", options.search,
              {{"guided", SearchMethod::Guided}, {"random", SearchMethod::Random}});
  tune.choice("--policy", "How time is shared among tasks [gradient]", options.policy,
              {{"gradient", TaskPolicy::Gradient}, {"round-robin", TaskPolicy::RoundRobin}});
  tune.count("--task-patience", "Leave a task after N of its trials without a new best", options.task_patience);
  tune.count("--patience", "Stop after N trials without any new best", options.patience);
  tune.number("--goal-ms", "Stop when the estimate is this low", options.goal_ms, 0.0, 1e9);
  tune.flag("--no-transfer", "Do not start from the schedules of similar tasks", options.transfer, false);
  tune.flag("--no-confirm", "Do not confirm the winners inside the whole model", options.confirm_in_model, false);
  tune.bindings();
  tune.workers();
  tune.common();
}

void add_builds(const Command& program, Arguments& a) {
  const Command exporting =
      program.add("export", "Write a standalone library with the best schedules", export_model_command);
  exporting.model();
  exporting.text("-o,--output", "DIR", "The folder to write", a.output).required();
  exporting.text("--name", "PREFIX", "The prefix of the files and C symbols [from the model's name]", a.name);
  exporting.flag("--strict", "Fail if a task is not tuned for this target and thread count", a.strict);
  exporting.inputs("A sample of an input, to check the build on");
  exporting.borrow();

  const Command run = program.add("run", "Run a model on tensor files, and write output_N.npy", run_command);
  run.model();
  run.inputs("An input, from a .npy or .pb file");
  run.text("-o,--output", "DIR", "The folder to write", a.output).required();

  const Command check = program.add("check", "Check the tuned build against the untuned, unfused one", check_command);
  check.model();
  check.inputs("An input, from a .npy or .pb file [random values]");
  check.list("--expect", "NAME=FILE", "The value that an output should have", a.expected);
  check.seed("The seed of the random inputs [0]");
  check.number("--rtol", "The error allowed, as a share of the largest value [0.001; float16 0.01; bfloat16 0.05]",
               a.tolerance.relative, 0.0, 1e9);
  check.number("--atol", "The error allowed besides [1e-05]", a.tolerance.absolute, 0.0, 1e9);
  check.at("Check only at these values of the varying sizes [each typical one]");
  check.borrow();
  check.peers();

  for (const Command& command : {exporting, run, check}) {
    command.bindings();
    command.runners();
    command.common();
  }

  const Command bench = program.add("bench", "Time the default and the tuned build, and each kernel", bench_command);
  bench.model();
  bench.time("--time", "How long to time the two builds [2s]", a.tuning.seconds);
  bench.flag("--history", "List the model's earlier benchmarks, and time nothing", a.history);
  bench.peers();
  bench.flag("--best-setting", "Give each of them the fastest of its settings", a.peers.best_setting);
  bench.borrow();
  bench.at(kAtHelp);
  bench.list("--input", "NAME=FILE", kSampleHelp, a.inputs);
  bench.bindings();
  bench.workers();
  bench.common();
}

void add_explain(const Command& program, Arguments& a) {
  const Command explain = program.add("explain", "Say what limits each task, and what to do about it", explain_command);
  explain.model();
  explain.text("--task", "TASK", "Only the tasks with this start of a key, or this part of a name", a.task);
  explain.flag("--all", "Print the findings of every task", a.all);
  explain.text("--try", "KIND", "Record as trials the edits that findings of this kind offer, or all", a.try_edits);
  explain.partial();
  explain.at(kAtHelp);
  explain.list("--input", "NAME=FILE", kSampleHelp, a.inputs);
  explain.bindings();
  explain.workers();
  explain.common();

  const Command timeline =
      program.add("timeline", "Show one run by thread, with its totals and memory", timeline_command);
  timeline.model();
  timeline.time("--time", "How long to time the model [1s]", a.tuning.seconds);
  timeline.flag("--all", "Print every name scope", a.all);
  timeline.text("-o,--output", "FILE", "Also write the run as trace events, for Perfetto", a.output);
  timeline.at(kAtHelp);
  timeline.list("--input", "NAME=FILE", kSampleHelp, a.inputs);
  timeline.bindings();
  timeline.runners();
  timeline.common();

  const Command report = program.add("report", "Time and explain a model, as one HTML file", report_command);
  report.model();
  report.text("-o,--output", "FILE", "The file to write", a.output).required();
  report.time("--time", "How long to time the builds [2s]", a.tuning.seconds);
  report.peers();
  report.at(kAtHelp);
  report.list("--input", "NAME=FILE", kSampleHelp, a.inputs);
  report.bindings();
  report.workers();
  report.common();
}

void add_trials(const Command& program, Arguments& a) {
  const Command trials = program.add("trials", "List each task's fastest trials", trials_command);
  trials.models().describe("The models whose tasks to list [all in the store]");
  trials.text("--task", "TASK", "Only the tasks with this start of a key, or this part of a name", a.task);
  trials.count("--top", "How many of each task [5]", a.top);
  trials.flag("--all", "Every trial, failed ones too", a.all);
  trials.bindings();
  trials.runners();

  const Command show = program.add("show", "Show a trial's schedule and its code", show_command);
  show.trial("TRIAL", "A trial's number");
  show.view("Print only this text");
  show.text("--loop", "[STAGE:]LOOP", "Print only the assembly of this loop", a.loop);

  const Command compare = program.add("compare", "Show how two trials differ, and which is faster", compare_command);
  compare.trial("FIRST", "A trial's number, or the default, best, baseline or rival in the other's task");
  compare.trial("SECOND", "Likewise");
  compare.flag("--retime", "Time both again, in turns", a.retime);
  compare.flag("--attribute", "Time the steps between them, to say which bought the time", a.attribute);
  compare.view("The text to compare [loops]");
  compare.workers();

  const Command pin = program.add("pin", "Make exports use a trial in the place of its task's best", pin_command);
  pin.trial("TRIAL", "A trial's number");
  const Command unpin = program.add("unpin", "Make exports use the task's best trial again", unpin_command);
  unpin.trial("TRIAL", "The number of any trial of the task");
  for (const Command& command : {trials, show, compare, pin, unpin}) command.common();
}

void add_records(const Command& program, Arguments& a) {
  const Command records = program.add("records", "Move trials between stores and files", nullptr);
  const Command exporting = records.add("export", "Print trials as JSON Lines", records_export_command);
  const Command importing = records.add("import", "Add the trials of our files, or TVM's logs", records_import_command);
  const Command merge = records.add("merge", "Add the trials of other stores", records_merge_command);
  const Command distill =
      records.add("distill", "Print the best trials of each task and target", records_distill_command);
  importing.list("FILE", "", "JSON Lines; - is standard input", a.files).required();
  merge.list("DB", "", "The stores to read", a.files).required();
  for (const Command& command : {exporting, distill}) {
    command.text("-o,--output", "FILE", "Write here, not to standard output", a.output);
    command.text("--model", "NAME", "Only the tasks of the stored model with this name or number", a.stored_model);
    command.text("--task", "TASK", "Only the task with this start of a key, or this part of a name", a.task);
    command.number("--run", "Only the trials of this run", a.run, 0, std::numeric_limits<int>::max());
  }
  for (const Command& command : {exporting, importing, merge, distill}) command.common();
  records.common("");
}

}  // namespace

// Every command takes these, so that a script can pass the same ones to all.

void Command::common(const std::string& title) const {
  group(title);
  option("--db", "FILE", "The store [$XDG_DATA_HOME/tilesmith/records.db]", [&a = a_](const std::string& path) {
    if (path.empty()) invalid("--db", "the value is empty");
    a.settings.store = path;
  });
  number("--threads", "Threads that the model runs on [all that may be used]", a_.settings.threads, 1, 1024);
  text("--target", "CPU", "native, CPU or TRIPLE:CPU [this machine's, or the runner's]", a_.settings.target);
  flag("--no-cache", "Do not use the compile cache", a_.settings.cache, false);
  flag("--json", "Print the result as JSON", a_.json);
  flag("-q,--quiet", "Print no progress or notices", a_.quiet);
}

void Command::peers() const {
  comma_list("--against", "RUNTIME,...", "Compare with onnxruntime, openvino or both",
             [&names = a_.peers.names](const std::string& name) {
               if (std::ranges::find(kPeerKinds, name, &PeerKind::name) == std::end(kPeerKinds)) {
                 invalid("--against", fmt::format("'{}' is not onnxruntime or openvino", name));
               }
               if (std::ranges::find(names, name) == names.end()) names.push_back(name);
             });
  text("--python", "PROGRAM", "The Python that has them [python3]", a_.peers.python);
}

void Command::model() const {
  option("MODEL", "", "An ONNX file, a .workload or task file, or a call such as 'matmul(512,512,512)'",
         [&a = a_](const std::string& source) { a.models = {source}; })
      .required();
}

Option Command::models() const {
  return list("MODEL", "", "ONNX files, .workload or task files, or calls such as 'matmul(512,512,512)'", a_.models);
}

void Command::bindings() const {
  group("Opening a model");
  list("--shape", "NAME=1x3x224x224", "The shape of an input; a size may be a range, as in 1x3x32..960x32..960",
       a_.shapes);
  list("--dim", "NAME=N|LOW..HIGH", "The value of a symbolic size, or the range in which it varies", a_.dims);
  list("--typical", "NAME=N,N,...", "The values of a varying size that tuning weighs [a spread over its range]",
       a_.typical);
  list("--state", "OUTPUT=INPUT", "Keep an output for an input of the next run; * stands for the same text in both",
       a_.states);
  list("--bound", "N|TENSOR=N", "The most that a size can be where data decides it [4096]", a_.bounds);
  list("--const", "NAME=FILE", "Fix an input's value, from a .npy or .pb file", a_.constants);
  list("--start-at", "TENSOR", "Cut the graph, so that this tensor is an input", a_.start_at);
  list("--stop-at", "TENSOR", "Cut the graph, so that these tensors are its outputs", a_.stop_at);
  choice("--precision", "What products round their operands to [float32]", a_.precision,
         {{"float32", DType::Float32}, {"bfloat16", DType::BFloat16}});
  flag("--no-fuse", "Make a task for each operator", a_.no_fuse);
  flag("--no-winograd", "Use direct convolutions and products only", a_.settings.winograd, false);
  option("--weight-budget", "MIB", "What faster algorithms may add to the weights [up to about half of them]",
         [&budget = a_.weight_budget](const std::string& given) {
           budget = number_of<int64_t>("--weight-budget", given, 0, kMaxCount) << 20;
         });
}

void Command::at(const std::string& help) const {
  comma_list("--at", "NAME=N,...", help, [&at = a_.at](const std::string& word) { at.push_back(word); });
}

void Command::runners() const {
  Settings& settings = a_.settings;
  group("Workers");
  list("--runner", "COMMAND", "Time on the runner that a shell command starts", settings.runners);
  const Option slurm = number("--slurm", "Time on N Slurm tasks", settings.slurm_tasks, 1, 4096);
  option("--srun", "OPTIONS", "Options for srun, as in --srun='-p fast'", [&settings](const std::string& given) {
    settings.srun_options = given;
  }).needs(slurm);
}

void Command::workers() const {
  Settings& settings = a_.settings;
  runners();
  number("--builders", "Processes that compile [one for each core]", settings.builders, 1, 1024);
  time("--build-timeout", "The deadline for compiling a candidate [30s]", settings.build_seconds);
  time("--run-timeout", "The deadline for timing one, plus more for a slow task [10s]", settings.run_seconds);
  option("--worker-memory", "MIB", "The memory cap of each worker [half of its machine's]",
         [&settings](const std::string& given) {
           settings.worker_memory_bytes = number_of<int64_t>("--worker-memory", given, 1, kMaxCount) << 20;
         });
}

void Command::inputs(const std::string& help) const {
  list("--input", "NAME=FILE", help, a_.inputs);
  list("INPUTS", "", "", a_.inputs).hide();  // `--input a=x.npy b=y.npy`
  text("--data", "DIR", "A folder of input_N and output_N files, as in ONNX's test data", a_.data_folder);
}

void Command::seed(const std::string& help) const {
  number("--seed", help, a_.tuning.seed, uint64_t{0}, std::numeric_limits<uint64_t>::max());
}

void Command::buffers() const {
  list("--input", "NAME=FILE", "Time on this value of an input, and keep it with the tasks", a_.inputs);
}

void Command::borrow() const {
  flag("--borrow", "Give an untuned task the schedule of the nearest tuned one", a_.borrow);
}

void Command::partial() const {
  flag("--partial", "Of a model with unsupported nodes, take the known tasks", a_.partial);
}

void Command::view(const std::string& help) const {
  choice<std::string>("--view", help, a_.view,
                      {{"steps", "steps"}, {"loops", "loops"}, {"llvm", "llvm"}, {"asm", "asm"}});
}

void Command::trial(const std::string& name, const std::string& help) const {
  option(name, "", help, [&a = a_](const std::string& given) { a.trials.push_back(given); }).required();
}

void add_commands(const Command& program, Arguments& arguments) {
  add_inspect(program, arguments);
  add_tasks(program, arguments);
  add_tune(program, arguments);
  add_builds(program, arguments);
  add_explain(program, arguments);
  add_trials(program, arguments);
  add_records(program, arguments);
  program.add("workloads", "List the named workloads", workloads_command).common();
  const Command probe = program.add("probe", "Test the runners, and measure their machines' ceilings", probe_command);
  probe.runners();
  probe.common();
  program.common("");
}

}  // namespace tilesmith::cli
