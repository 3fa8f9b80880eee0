#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <random>
#include <set>

#include <chrono>
#include <thread>
#include "search/space.h"
#include "tune/fixture.h"
#include "tune/selection.h"

namespace tilesmith::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Status = Measurement::Status;
using Tuning = TuneFixture;

std::vector<std::string> searched(const Store& store) {
  std::vector<std::string> schedules;
  for (const Trial& trial : trials_in(store)) schedules.push_back(trial.task + trial.steps);
  return schedules;
}

size_t distinct(const std::vector<std::string>& texts) { return std::set(texts.begin(), texts.end()).size(); }

TEST_F(Tuning, TrialZeroIsTheDefaultAndTheBudgetIsExact) {
  const TuneProgress result = run({.trials = 45});
  EXPECT_EQ(result.end, TuneEnd::Trials);
  EXPECT_EQ(result.trials, 45);
  EXPECT_EQ(store.count_trials(), 45);
  double estimate = 0;
  for (size_t i = 0; i < program.tasks.size(); ++i) {
    const Task& task = program.tasks[i];
    const Trial first = trials_in(store, {.task = task.key}).at(0);
    EXPECT_EQ(first.origin, TrialOrigin::Default);
    EXPECT_EQ(steps_of(first), Space(task.dag, measurer.machine).default_candidate().steps);
    estimate += static_cast<double>(task.weight) * measurer.true_ms(task, steps_of(*store.trial(standing(i).best)));
  }
  EXPECT_NEAR(result.estimated_ms, estimate, 1e-9);
  EXPECT_LT(result.estimated_ms, 0.97 * result.default_ms);
  EXPECT_DOUBLE_EQ(store.estimates(result.run).back().ms, result.estimated_ms);
  EXPECT_TRUE(trials_in(store).back().predicted_ms);
}

TEST_F(Tuning, OneSeedGivesOneSearch) {
  const auto search = [&](uint64_t seed, const std::string& file) {
    Store fresh(folder.path() / file);
    tune({&program, 1}, fresh, measurer, {.trials = 90, .seed = seed}, control);
    return searched(fresh);
  };
  const std::vector<std::string> first = search(7, "a.db");
  EXPECT_NE(search(8, "b.db"), first);
  EXPECT_EQ(search(7, "c.db"), first);
}

TEST_F(Tuning, ASecondCallContinuesAndRepeatsNoTrial) {
  const TuneProgress first = run({.trials = 40});
  const TuneProgress second = run({.trials = 40});
  EXPECT_EQ(distinct(searched(store)), 80);
  EXPECT_LE(second.estimated_ms, first.estimated_ms);
  EXPECT_EQ(second.default_ms, first.default_ms);
}

TEST_F(Tuning, TwoTunersOnOneStoreRepeatNothingThatTheOtherHasCommitted) {
  int rounds = 0;
  FakeMeasurer other;
  run({.trials = 40}, {.on_progress = [&](const TuneProgress& progress) {
        if (progress.phase != TunePhase::Searching || ++rounds != 4) return;
        Store second(store.path());
        tune({&program, 1}, second, other, {.trials = 30}, control);
      }});
  EXPECT_EQ(distinct(searched(store)), 70);
}

TEST_F(Tuning, TheSameCodeIsNeverTimedTwice) {
  program = program_of({{"matmul(96,200,64)", 1}});
  measurer.code = [](const Steps& steps) { return digest(steps_to_json(steps).dump()).substr(0, 1); };
  run({.trials = 6});
  EXPECT_EQ(run({}).end, TuneEnd::Exhausted);
  std::vector<std::string> codes;
  for (const Trial& trial : trials_in(store)) codes.push_back(trial.code);
  EXPECT_EQ(distinct(codes), codes.size());
  EXPECT_GT(codes.size(), 10);
}

// The ceiling was measured in a slow moment, so the first task outruns it. The second is far below any ceiling.
TEST_F(Tuning, TheCostliestTaskIsNotStarvedForSeemingToBeAtTheRoofline) {
  program = program_of({{"matmul(192,256,128)", 1}, {"softmax(256,512)", 1}});
  const auto default_ms = [&](const Task& task) {
    return measurer.true_ms(task, Space(task.dag, measurer.machine).default_candidate().steps);
  };
  program.tasks[0].weight = std::llround(500 / default_ms(program.tasks[0]));
  program.tasks[1].weight = std::llround(100 / default_ms(program.tasks[1]));
  measurer.roofline.flops_per_second = 0.9e3 * program.tasks[0].dag.flops() / default_ms(program.tasks[0]);
  const TuneProgress result = run({.trials = 82});
  EXPECT_GT(result.tasks[0].new_trials, result.tasks[1].new_trials);
}

TEST_F(Tuning, ATaskWithFewSchedulesIsExhausted) {
  program = program_of({{"matmul(1,1,1)", 1}});
  const TuneProgress result = run({.trials = 5000});
  EXPECT_EQ(result.end, TuneEnd::Exhausted);
  EXPECT_EQ(result.tasks[0].state, TaskState::Exhausted);
}

TEST_F(Tuning, ATimeBudgetOfNothingStillMeasuresTheDefaults) {
  const TuneProgress result = run({.seconds = 0});
  EXPECT_EQ(result.end, TuneEnd::Time);
  EXPECT_EQ(result.trials, 2);
}

TEST_F(Tuning, StoppingKeepsEverything) {
  int batches = 0;
  measurer.before_batch = [&](const Batch&) {
    if (++batches == 5) control.stop();
  };
  const TuneProgress result = run({});
  EXPECT_EQ(result.end, TuneEnd::Stopped);
  EXPECT_EQ(store.count_trials(), 2 + 2 * 8);
  EXPECT_EQ(store.runs().at(0).ended, "stopped");
}

TEST_F(Tuning, APauseCutsTheBatchShortAndLosesNoTrial) {
  int batches = 0;
  measurer.before_batch = [&](const Batch&) {
    if (++batches == 4) control.pause();
  };
  std::promise<int64_t> paused;
  auto result = std::async(std::launch::async, [&] {
    return run({.trials = 34}, {.on_progress = [&](const TuneProgress& progress) {
                 if (progress.phase == TunePhase::Paused) paused.set_value(progress.trials);
               }});
  });
  EXPECT_EQ(paused.get_future().get(), 10);
  EXPECT_EQ(store.count_trials(), 10);
  control.resume();
  EXPECT_EQ(result.get().trials, 34);
  EXPECT_EQ(distinct(searched(store)), 34);
}

TEST_F(Tuning, AKilledTunerLeavesItsTrialsAndTheNextCallContinues) {
  const auto file = folder.path() / "killed.db";
  const pid_t child = fork();
  if (child == 0) {
    Store own(file);
    tune({&program, 1}, own, measurer, {}, control, {.on_progress = [](const TuneProgress& progress) {
           if (progress.trials >= 18) raise(SIGKILL);
         }});
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  ASSERT_TRUE(WIFSIGNALED(status));
  Store survivor(file);
  EXPECT_EQ(survivor.count_trials(), 18);
  tune({&program, 1}, survivor, measurer, {.trials = 10}, control);
  EXPECT_EQ(distinct(searched(survivor)), 28);
}

TEST_F(Tuning, AFailureCostsOneTrialAndKeepsItsReason) {
  int calls = 0;
  std::set<std::string> faulty;
  measurer.before_batch = [&](const Batch& batch) {
    if (!batch.candidates.empty() && ++calls <= 3) faulty.insert(steps_to_json(batch.candidates[0]).dump());
  };
  measurer.status = [&](const Subject&, const Steps& steps) {
    return faulty.contains(steps_to_json(steps).dump()) ? Status::WrongAnswer : Status::Ok;
  };
  const TuneProgress result = run({.trials = 40});
  EXPECT_EQ(result.failures, 3);
  EXPECT_EQ(result.trials, 40);
  const Trial failed = trials_in(store).at(2);
  EXPECT_EQ(failed.status, TrialStatus::WrongAnswer);
  EXPECT_EQ(failed.reason, "a planted fault");
}

TEST_F(Tuning, WhenEveryCandidateFailsItStopsWithTheReason) {
  for (const bool default_works : {false, true}) {
    measurer.status = [&](const Subject& subject, const Steps& steps) {
      return default_works && steps == subject.default_steps ? Status::Ok : Status::Crashed;
    };
    EXPECT_THAT([&] { run({}); }, ThrowsMessage<UserError>(HasSubstr("a planted fault")));
    EXPECT_EQ(store.runs().back().ended, "failed");
    EXPECT_LT(store.runs().back().trials, 60);
  }
}

TEST_F(Tuning, ATaskThatCannotRunLeavesTheOthersToBeTuned) {
  measurer.status = [&](const Subject& subject, const Steps&) {
    return subject.task.key == program.tasks[0].key ? Status::TimedOut : Status::Ok;
  };
  const TuneProgress result = run({.trials = 30});
  EXPECT_EQ(result.tasks[0].state, TaskState::Failed);
  EXPECT_EQ(result.tasks[1].new_trials, 27);
  EXPECT_THAT(select_schedules(program, measurer.machine, store)[0].note, HasSubstr("none of its 3 trials"));
}

TEST_F(Tuning, DriftMovesNoTrialAgainstAnother) {
  std::mt19937 random(1);
  int calls = 0;
  measurer.slowdown = [&] { return ++calls <= 2 || random() % 4 == 0 ? 3.0 : 1.0; };
  run({.trials = 100, .policy = TaskPolicy::RoundRobin});
  for (const Trial& trial : trials_in(store)) {
    EXPECT_NEAR(trial.ms / measurer.true_ms(*store.task(trial.task), steps_of(trial)), 1, 1e-6);
  }
}

TEST_F(Tuning, ALuckyTimeDoesNotBecomeTheBest) {
  std::mt19937 random(1);
  measurer.luck = [&](const Steps&) { return random() % 4 == 0 ? 0.3 : 1.0; };
  run({.trials = 80});
  for (const Task& task : program.tasks) {
    double best = 1e9;
    for (const Trial& trial : trials_in(store, {.task = task.key})) {
      if (!trial.improved) continue;
      const double ms = measurer.true_ms(task, steps_of(trial));
      EXPECT_LT(ms, best);
      EXPECT_NEAR(trial.ms, ms, 1e-9);
      best = ms;
    }
  }
}

TEST_F(Tuning, AWinnerThatLosesInsideTheModelGivesWayToTheDefault) {
  const Steps standard = Space(program.tasks[0].dag, measurer.machine).default_candidate().steps;
  measurer.factor_in_model = [&](const Task& task, const Steps& steps) {
    return task.key == program.tasks[0].key && steps != standard ? 10 : 1;
  };
  run({.trials = 60, .policy = TaskPolicy::RoundRobin, .confirm_in_model = false});
  EXPECT_NE(standing(0).best, standing(0).default_trial);
  EXPECT_EQ(measurer.models_timed, 0);
  run({.trials = 4});
  EXPECT_EQ(standing(0).best, standing(0).default_trial);
  EXPECT_NE(standing(1).best, standing(1).default_trial);
}

TEST_F(Tuning, ATrialThatLostAloneCanWinInsideTheModel) {
  // Of the first task's schedules, the model favours all that are neither the default nor the best alone.
  std::optional<Steps> best_alone;
  const Steps standard = Space(program.tasks[0].dag, measurer.machine).default_candidate().steps;
  measurer.factor_in_model = [&](const Task& task, const Steps& steps) {
    if (task.key != program.tasks[0].key) return 1.0;
    if (!best_alone) best_alone = steps;
    return steps == *best_alone || steps == standard ? 1.0 : 0.5;
  };
  run({.trials = 120, .policy = TaskPolicy::RoundRobin});
  const Steps chosen = steps_of(*store.trial(standing(0).best));
  EXPECT_NE(chosen, best_alone.value());
  EXPECT_NE(chosen, standard);
  EXPECT_GT(measurer.models_timed, 4) << "the winners twice, the defaults, and several rivals";
}

TEST_F(Tuning, ConfirmingIsGivenUpWhenTheTimeRunsOut) {
  struct Endless : FakeMeasurer {
    std::vector<ModelTiming> time_models(const Program&, const std::vector<std::vector<Steps>>&, double,
                                         std::stop_token stop, const std::vector<RivalTurn>&) override {
      while (!stop.stop_requested()) std::this_thread::sleep_for(std::chrono::milliseconds(5));
      throw Cancelled();
    }
  } endless;
  std::vector<std::string> messages;
  TuneListener listener;
  listener.on_message = [&](const std::string& message) { messages.push_back(message); };
  EXPECT_EQ(tune({&program, 1}, store, endless, {.seconds = 0.1}, control, listener).end, TuneEnd::Time);
  EXPECT_THAT(messages, ::testing::Contains(::testing::HasSubstr("the time ran out")));
  EXPECT_TRUE(standing(0).best.valid());
}

// The machine recovers in the middle round, just after the winners' turn, so their median alone is a slow one.
TEST_F(Tuning, ADisturbanceInsideTheModelDeposesNoWinner) {
  measurer.slowdown_in_model = [](size_t variant, int turn) { return turn < (variant == 0 ? 4 : 3) ? 3.0 : 1.0; };
  run({.trials = 60, .policy = TaskPolicy::RoundRobin});
  EXPECT_GE(measurer.models_timed, 2);
  for (const size_t task : {0, 1}) EXPECT_NE(standing(task).best, standing(task).default_trial);
}

TEST_F(Tuning, TheEstimateIsWhatTheKernelsTakeInsideTheModel) {
  measurer.factor_in_model = [&](const Task& task, const Steps&) { return task.key == program.tasks[0].key ? 1.5 : 1; };
  run({.trials = 20});
  EXPECT_NEAR(standing(0).best_ms, 1.5 * measurer.true_ms(program.tasks[0], steps_of(*store.trial(standing(0).best))),
              1e-9);
  const double default_ms = standing(0).default_ms;
  measurer.slowdown = [] { return 2.0; };
  run({.trials = 20});
  EXPECT_EQ(standing(0).default_ms, default_ms);
}

TEST_F(Tuning, EndsAtAGoalOrOutOfPatience) {
  const double goal_ms = 0.98 * run({.seconds = 0}).default_ms;
  const TuneProgress reached = run({.goal_ms = goal_ms});
  EXPECT_EQ(reached.end, TuneEnd::Goal);
  EXPECT_LE(reached.estimated_ms, goal_ms);

  EXPECT_EQ(run({.patience = 10}).end, TuneEnd::Converged);
  const std::vector<Trial> trials = trials_in(store);
  EXPECT_EQ(std::count_if(trials.end() - 10, trials.end(), [](const Trial& trial) { return trial.improved; }), 0);
  for (const TaskProgress& task : run({.task_patience = 5}).tasks) EXPECT_EQ(task.state, TaskState::Converged);
}

TEST_F(Tuning, OnlySelectedTasksAreTuned) {
  const TuneProgress result = run({.trials = 12, .only = {program.tasks[1].key}});
  EXPECT_EQ(result.tasks[0].state, TaskState::Skipped);
  EXPECT_EQ(standing(1).trials, 12);
  EXPECT_THAT([&] { run({.only = {"nothing"}}); }, ThrowsMessage<UserError>(HasSubstr("no task nothing")));
}

TEST_F(Tuning, WeightsAreSummedOverPrograms) {
  const std::vector<Program> programs{program, program_of({{"matmul(96,200,64)", 2}})};
  const TuneProgress result = tune(programs, store, measurer, {.trials = 20}, control);
  ASSERT_EQ(result.tasks.size(), 2);
  EXPECT_EQ(result.tasks[0].weight, 5);
}

}  // namespace
}  // namespace tilesmith::testing
