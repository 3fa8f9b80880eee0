// Every trial in the store, by model, target and run; and their import, export, merging and distilling.
#include <QDateTime>
#include <QFileInfo>
#include <algorithm>
#include <map>
#include <set>

#include "pages/page.h"
#include "pages/pages.h"
#include "records/exchange.h"
#include "theme/units.h"
#include "widgets/controls.h"
#include "widgets/table_view.h"

namespace tilesmith::ui {
namespace {

constexpr int64_t pageSize = 20000;  // read at a time, so that the first rows of a large store appear at once
constexpr int mostRows = 200000;

struct Origin {
  StoredTask task;
  Platform platform;
  QString taskName, platformName;
};

struct RecordRow : TrialRow {
  std::shared_ptr<const Origin> where;  // shared by many rows
};

std::vector<RecordRow> readRows(const Store& store, const TrialFilter& filter) {
  std::map<std::string, StoredTask> tasks;
  for (const StoredTask& task : store.tasks()) tasks[task.key] = task;
  std::map<std::pair<std::string, Platform>, std::shared_ptr<const Origin>> origins;
  std::vector<RecordRow> rows;
  store.for_each_trial(filter, [&](const Trial& trial) {
    auto& origin = origins[{trial.task, trial.platform}];
    const StoredTask& task = tasks[trial.task];
    if (!origin)
      origin = std::make_shared<Origin>(
          Origin{task, trial.platform, qt(task.name), qt(to_text(trial.platform)).remove("x86_64-linux-gnu:")});
    rows.push_back({trial, origin});
  });
  return rows;
}

class RecordsPage : public Page {
 public:
  explicit RecordsPage(Context& shared) : Page(shared, "Records") {
    const auto row = [this](int i) -> const RecordRow& { return rows_->item(i); };
    const auto muted = [](int) { return Tone::Muted; };
    rows_->setColumns({
        {.title = "Trial", .number = [row](int i) { return row(i).id.value; }, .unit = Unit::Id, .width = 6},
        {.title = "Task", .text = [row](int i) { return row(i).where->taskName; }, .names = true},
        {.title = "Time", .time = [row](int i) { return corrected_time(row(i).ms); }, .width = 9},
        {.title = "Status",
         .text = [row](int i) { return row(i).status == TrialStatus::Ok ? QStringLiteral("ok") : failureText(row(i)); },
         .tone = [row](int i) { return row(i).status == TrialStatus::Ok ? Tone::Muted : Tone::Bad; },
         .width = 11},
        {.title = "Found by", .text = [row](int i) { return qt(to_string(row(i).origin)); }, .tone = muted, .width = 9},
        {.title = "Run", .number = [row](int i) { return row(i).run.value; }, .unit = Unit::Id, .width = 4},
        {.title = "Platform", .text = [row](int i) { return row(i).where->platformName; }, .tone = muted, .width = 26},
    });
    table_ = new TableView(rows_, "records");
    table_->onSelection([this] {
      const std::vector<int> items = table_->selectedItems();
      if (items.empty()) return;
      const RecordRow& first = rows_->item(items[0]);
      focus.selectRecord(first.where->task, first.where->platform, first.id);
      if (items.size() == 2) focus.selectTrials(first.id, rows_->item(items[1]).id);
    });
    connect(table_, &QTableView::activated, this, [this] { Q_EMIT context.pageRequested("Schedule"); });
    for (QComboBox* box : {model_, target_, run_}) {
      QSizePolicy policy(QSizePolicy::Ignored, QSizePolicy::Fixed);
      policy.setHorizontalStretch(1);
      box->setSizePolicy(policy);
    }
    count_->setObjectName("recordCount");
    makeColumn({makeCommands(), makeStrip({model_, target_, run_}), table_}, this);
    connect(&workspace, &Workspace::contentChanged, this, [this] { reread(); });
    refreshOn(workspace, &Workspace::snapshotChanged);
  }

 private:
  QWidget* makeCommands() {
    const auto button = [this](const QString& text, const char* name, const QString& tip, const Action& action) {
      QPushButton* result = makeButton(text, name, action);
      result->setToolTip(tip);
      connect(&context, &Context::stateChanged, result,
              [this, result] { result->setEnabled(context.isMachineFree()); });
      return result;
    };
    return makeStrip({
        count_,
        button("Import…", "importRecords", "Add exported records, or a log of TVM's auto_scheduler",
               [this] {
                 add("Import records", "Records and TVM logs (*.jsonl *.json *.log);;All files (*)", import_records);
               }),
        button("Merge…", "mergeStore", "Add all of another store",
               [this] { add("Merge a store", "Stores (*.db);;All files (*)", merge_store); }),
        button("Export…", "exportRecords", "Write the trials that the filters select",
               [this] { write("Export records", export_records); }),
        button("Distill…", "distillRecords", "Write only their best, as a small file to keep in git",
               [this] { write("Distill records", distill_records); }),
    });
  }

  TrialFilter filter() const {
    TrialFilter result;
    if (model_->currentIndex() > 0) result.model = ModelId(model_->currentData().toInt());
    if (target_->currentIndex() > 0) result.target = target_->currentData().toString().toStdString();
    if (run_->currentIndex() > 0) result.run = RunId(run_->currentData().toInt());
    return result;
  }

  static void fill(QComboBox* box, const QString& all, const std::vector<std::pair<QString, QVariant>>& items) {
    if (box->view()->isVisible()) return;
    const QVariant chosen = box->currentData();
    box->clear();
    box->addItem(all);
    for (const auto& [text, value] : items) box->addItem(text.simplified(), value);
    box->setCurrentIndex(std::max(0, box->findData(chosen)));
  }

  void refresh() override {
    const Snapshot& snapshot = workspace.snapshot();
    std::vector<std::pair<QString, QVariant>> models, targets, runs;
    std::set<std::string> seen;
    for (const StoredModel& model : snapshot.models) {
      models.emplace_back(qt(model.name) + " (" + plural(std::ssize(model.tasks), "task") + ')', model.id.value);
    }
    for (const StoredRun& run : snapshot.runs) {
      const QString when = QDateTime::fromSecsSinceEpoch(static_cast<qint64>(run.started)).toString("yyyy-MM-dd HH:mm");
      runs.emplace(runs.begin(), QString("Run %1: ").arg(run.id.value) + qt(run.kind + ' ' + run.label) + ", " + when,
                   run.id.value);
      if (seen.insert(run.platform.target).second)
        targets.emplace_back(qt(run.platform.target), qt(run.platform.target));
    }
    fill(model_, "All models", models);
    fill(target_, "All targets", targets);
    fill(run_, "All runs", runs);
    // A run may rescale its tasks' times as it ends.
    const auto ended = std::ranges::count_if(snapshot.runs, [](const StoredRun& run) { return !run.ended.empty(); });
    if (std::exchange(endedRuns_, ended) != ended) reread();
    if (!reader_.running()) readMore();
  }

  void reread() {
    reader_.cancel();
    rows_->replace({});
    invalidate();
  }

  void readMore() {
    TrialFilter wanted = filter();
    if (!rows_->items().empty()) wanted.after = rows_->items().back().id;
    wanted.limit = std::min<int64_t>(pageSize, mostRows - rows_->rowCount());
    reader_.start(
        [session = workspace.session(), wanted](const std::stop_token&) { return readRows(session->store(), wanted); },
        [this](std::vector<RecordRow> rows) {
          if (std::ssize(rows) == pageSize) {
            rows_->reserve(mostRows);  // moving all rows to fresh memory would stall the window
            invalidate();
          }
          rows_->append(std::move(rows));
          count_->setText((rows_->rowCount() == mostRows ? "The first " : "") + plural(rows_->rowCount(), "trial") +
                          " in " + pathText(workspace.session()->store().path()));
          table_->setEmptyText("No trials here. Tune a model, import records, or widen the filters.");
        },
        workspace.reporter("Cannot read the records"));
  }

  void add(const QString& title, const QString& filters, ImportReport (*reader)(Store&, const std::filesystem::path&)) {
    askToOpen(this, title, filters, [this, reader](const QString& path) {
      context.activity.start(
          "Reading " + QFileInfo(path).fileName(),
          [session = workspace.session(), reader, path](const std::stop_token&, const ProgressFunction&) {
            Store store = session->writable_store();
            return reader(store, toPath(path));
          },
          [this, path](const ImportReport& report) { showReport(path, report); },
          context.reporter("Cannot add the records"));
    });
  }

  void showReport(const QString& path, const ImportReport& report) {
    const QString added = "Added " + plural(report.added, "trial") + " from " + QFileInfo(path).fileName();
    Q_EMIT workspace.logged(added + "; " + countText(static_cast<double>(report.duplicates)) + " were there already" +
                            (report.comments > 0 ? "; skipped " + plural(report.comments, "comment") : "") + '.');
    QStringList lines;
    for (const auto& line : report.bad_lines) lines << QString("Line %1: ").arg(line.number) + qt(line.reason);
    if (!lines.isEmpty())
      Q_EMIT workspace.failed(added + ", and skipped " + plural(report.bad_line_count, "bad line"), lines.join('\n'));
    workspace.refresh();
  }

  void write(const QString& title, RecordsFunction writer) {
    askToSave(this, title, "JSON Lines (*.jsonl)", [this, writer](const QString& path) {
      context.activity.start(
          "Writing " + QFileInfo(path).fileName(),
          [session = workspace.session(), wanted = filter(), writer, path](const std::stop_token&,
                                                                           const ProgressFunction&) {
            return save_records(session->store(), wanted, writer, toPath(path));
          },
          [this, path](int64_t lines) {
            Q_EMIT workspace.logged("Wrote " + plural(lines, "trial") + " to " + path + '.');
          },
          context.reporter("Cannot write the records"));
      return true;
    });
  }

  ptrdiff_t endedRuns_ = 0;
  ElidedLabel* count_ = new ElidedLabel;
  QComboBox* model_ = makeComboBox({}, "modelFilter", [this] { reread(); });
  QComboBox* target_ = makeComboBox({}, "targetFilter", [this] { reread(); });
  QComboBox* run_ = makeComboBox({}, "runFilter", [this] { reread(); });
  ListModel<RecordRow>* rows_ = new ListModel<RecordRow>(this);
  TableView* table_ = nullptr;
  Job reader_;
};

}  // namespace

QWidget* makeRecordsPage(Context& context) { return new RecordsPage(context); }

}  // namespace tilesmith::ui
