#include "records/schema.h"

namespace tilesmith {
namespace {

constexpr const char* kVersion1 = R"sql(
CREATE TABLE tasks (
  id            INTEGER PRIMARY KEY,
  key           TEXT NOT NULL UNIQUE,
  name          TEXT NOT NULL,
  flops         REAL NOT NULL,
  has_reduction INTEGER NOT NULL,
  from_tvm      INTEGER NOT NULL,
  definition    TEXT  -- JSON; NULL for a TVM task, or one whose trials were imported without it
) STRICT;

CREATE TABLE platforms (
  id       INTEGER PRIMARY KEY,
  target   TEXT NOT NULL,
  threads  INTEGER NOT NULL,
  revision INTEGER NOT NULL,  -- of the code generator; 0 is TVM
  UNIQUE (target, threads, revision)
) STRICT;

CREATE TABLE models (
  id     INTEGER PRIMARY KEY,
  digest TEXT NOT NULL UNIQUE,  -- of the name, the tasks' keys and their weights
  name   TEXT NOT NULL
) STRICT;

CREATE TABLE model_tasks (
  model    INTEGER NOT NULL REFERENCES models,
  position INTEGER NOT NULL,
  task     INTEGER NOT NULL REFERENCES tasks,
  weight   INTEGER NOT NULL,
  PRIMARY KEY (model, position)
) STRICT, WITHOUT ROWID;

CREATE TABLE runs (
  id       INTEGER PRIMARY KEY AUTOINCREMENT,
  uid      TEXT NOT NULL UNIQUE,
  kind     TEXT NOT NULL,
  label    TEXT NOT NULL,
  platform INTEGER NOT NULL REFERENCES platforms,
  options  TEXT NOT NULL,  -- JSON
  started  REAL NOT NULL,  -- seconds since 1970, like `updated`
  updated  REAL NOT NULL,
  seconds  REAL NOT NULL,
  trials   INTEGER NOT NULL,
  ended    TEXT NOT NULL
) STRICT;

CREATE TABLE run_models (
  run   INTEGER NOT NULL REFERENCES runs,
  model INTEGER NOT NULL REFERENCES models,
  UNIQUE (run, model)
) STRICT;

CREATE TABLE estimates (
  run     INTEGER NOT NULL REFERENCES runs,
  seconds REAL NOT NULL,
  trials  INTEGER NOT NULL,
  ms      REAL NOT NULL
) STRICT;
CREATE INDEX estimates_by_run ON estimates (run);

-- What tables and plots read. The bulk of a trial is in trial_data, so that scanning this is quick.
CREATE TABLE trials (
  id           INTEGER PRIMARY KEY AUTOINCREMENT,
  uid          TEXT NOT NULL UNIQUE,
  task         INTEGER NOT NULL REFERENCES tasks,
  platform     INTEGER NOT NULL REFERENCES platforms,
  run          INTEGER NOT NULL REFERENCES runs,
  status       TEXT NOT NULL,
  origin       TEXT NOT NULL,
  reason       TEXT NOT NULL,
  ms           REAL,  -- corrected for drift
  predicted_ms REAL,
  seconds      REAL NOT NULL,  -- into the run
  improved     INTEGER NOT NULL,
  created      REAL NOT NULL,
  CHECK ((status = 'ok') = (ms IS NOT NULL AND ms > 0))
) STRICT;
CREATE INDEX trials_by_task ON trials (task);
CREATE INDEX trials_by_run ON trials (run);

-- Every column but the first and the last is JSON.
CREATE TABLE trial_data (
  trial        INTEGER PRIMARY KEY REFERENCES trials,
  steps        TEXT NOT NULL,
  choices      TEXT NOT NULL,
  samples_ms   TEXT NOT NULL,
  reference_ms TEXT NOT NULL,
  details      TEXT NOT NULL,
  code         TEXT NOT NULL  -- a digest of the machine code
) STRICT;

-- Changes in the same transaction as `trials`, so that finding the best takes the same time in any store.
CREATE TABLE standings (
  task          INTEGER NOT NULL REFERENCES tasks,
  platform      INTEGER NOT NULL REFERENCES platforms,
  trials        INTEGER NOT NULL,
  failures      INTEGER NOT NULL,
  default_trial INTEGER REFERENCES trials,
  best          INTEGER REFERENCES trials,
  pinned        INTEGER REFERENCES trials,
  baseline      INTEGER REFERENCES trials,
  PRIMARY KEY (task, platform)
) STRICT, WITHOUT ROWID;

CREATE TABLE remembered_sizes (
  model TEXT PRIMARY KEY,
  sizes TEXT NOT NULL  -- JSON
) STRICT;
)sql";

// Timings that were taken in turns. A column of times is JSON, with a number for each turn.
constexpr const char* kVersion2 = R"sql(
CREATE TABLE comparisons (
  first     INTEGER NOT NULL REFERENCES trials,
  second    INTEGER NOT NULL REFERENCES trials,
  in_model  INTEGER NOT NULL,
  first_ms  TEXT NOT NULL,
  second_ms TEXT NOT NULL,
  created   REAL NOT NULL,
  UNIQUE (first, second, created)
) STRICT;

CREATE TABLE benchmarks (
  model          INTEGER NOT NULL REFERENCES models,
  platform       INTEGER NOT NULL REFERENCES platforms,
  schedules      TEXT NOT NULL,  -- a digest of the chosen ones
  default_ms     TEXT NOT NULL,
  chosen_ms      TEXT NOT NULL,
  default_p50_ms REAL NOT NULL,
  p50_ms         REAL NOT NULL,
  p99_ms         REAL NOT NULL,
  busy           INTEGER NOT NULL,
  created        REAL NOT NULL,
  peers          TEXT NOT NULL,  -- JSON
  UNIQUE (model, created, platform)
) STRICT;
)sql";

// Sizes that vary. A task or a benchmark of fixed sizes has no row here.
constexpr const char* kVersion3 = R"sql(
CREATE TABLE task_sizes (
  task  INTEGER PRIMARY KEY REFERENCES tasks,
  sizes TEXT NOT NULL  -- JSON: the value of each size in the task's trials
) STRICT;

CREATE TABLE benchmark_sizes (
  model    INTEGER NOT NULL,
  created  REAL NOT NULL,
  platform INTEGER NOT NULL,
  sizes    TEXT NOT NULL,  -- JSON: those of the benchmark's own figures
  by_size  TEXT NOT NULL,  -- JSON: the same figures at each typical size
  PRIMARY KEY (model, created, platform),
  FOREIGN KEY (model, created, platform) REFERENCES benchmarks (model, created, platform)
) STRICT;
)sql";

constexpr const char* kMigrations[] = {kVersion1, kVersion2, kVersion3};

}  // namespace

std::span<const char* const> store_migrations() { return kMigrations; }

}  // namespace tilesmith
