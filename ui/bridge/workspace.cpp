#include "bridge/workspace.h"

#include <QFileInfo>
#include <algorithm>
#include <map>
#include <utility>

#include "base/cancel.h"
#include "base/error.h"
#include "session/samples.h"
#include "session/size_options.h"
#include "session/tensor_files.h"
#include "session/typed_value.h"
#include "theme/units.h"
#include "tune/task_shares.h"

namespace tilesmith::ui {
namespace {

constexpr size_t mostCurves = 7;
// A tuner commits all the time, and each redraw takes a core from it, so a busy store is read less often.
constexpr int quickPollMs = 250, slowPollMs = 1000, quickPolls = 8;

// Sizes that were remembered for a file which has since changed are asked for again.
void applyRememberedSizes(const Session& session, Document& document, OpenOptions options,
                          const ImportProgress& progress) {
  const auto sizes = session.remembered_sizes(toPath(document.request.source));
  if (!sizes) return;
  options.bindings = with_sizes(options.bindings, *sizes);
  try {
    document.model = open_model(document.model->source, options, progress);
    document.request.sizes = sizes;
  } catch (const UserError&) {
    return;
  }
}

ModelPtr openAs(const OpenRequest& request, const OpenOptions& options, const ImportProgress& progress) {
  const std::string source = toPath(request.source).string();
  return request.text.isEmpty() ? open_model(source, options, progress)
                                : open_workload_text(request.text.toStdString(), source, options);
}

Document loadDocument(const Session& session, const OpenRequest& request, OpenOptions options,
                      const ImportProgress& progress, const std::stop_token& stop) {
  options.bindings = request.cut.applied_to({});
  options.bindings.bounds.general = request.bound;
  Document document{request, openAs(request, options, progress)};
  if (document.model->imported) document.symbolic = document.model->imported->unbound;
  if (!request.sizes) {
    if (!document.symbolic.empty() || (document.model->imported && request.cut.empty()))
      applyRememberedSizes(session, document, options, progress);
    return document;
  }
  options.bindings = with_sizes(options.bindings, *request.sizes);
  NamedTensors timedOn;
  ModelPtr sized;  // gives typed numbers their types
  for (const auto& [input, file] : request.files) {
    const std::string text = file.path.toStdString();
    const bool typed = is_typed_value(text) && !QFileInfo::exists(file.path);
    if (typed && !sized) sized = openAs(request, options, progress);
    (file.fixes ? options.bindings.constants : timedOn)[input] =
        typed ? typed_value(*sized, input, text) : read_tensor_file(toPath(file.path));
  }
  document.model = openAs(request, options, progress);
  // A start's own sizes are asked for only once those before it have not settled them.
  const std::vector<UnboundSize> asked = document.symbolic;
  for (const UnboundSize& size : document.model->imported ? document.model->imported->unbound : asked) {
    if (std::ranges::count(asked, size.input, &UnboundSize::input) == 0) document.symbolic.push_back(size);
  }
  if (!timedOn.empty()) {
    document.model = observed_on(session, carrying_inputs({document.model}, timedOn).front(), timedOn, stop);
  }
  return document;
}

Document withSizedRun(Document document) {
  document.sized = std::make_shared<const Program>(document.model->sized_program());
  document.runs = runs_in(*document.sized, document.model->program);
  return document;
}

bool sameTasks(const StoredModel& stored, const Program& program) {
  std::map<std::string, int64_t> difference;
  for (const StoredModel::Entry& entry : stored.tasks) difference[entry.task] += entry.weight;
  for (const Task& task : program.tasks) difference[task.key] -= task.weight;
  return std::ranges::all_of(difference, [](const auto& entry) { return entry.second == 0; });
}

bool tunedExactly(const StoredRun& run, const std::vector<StoredModel>& stored, const std::vector<ModelPtr>& models) {
  if (run.models.size() != models.size()) return false;
  return std::ranges::all_of(models, [&](const ModelPtr& model) {
    return std::ranges::any_of(stored, [&](const StoredModel& one) {
      return std::ranges::count(run.models, one.id) > 0 && sameTasks(one, model->program);
    });
  });
}

// With no model open, they are the runs of whatever was tuned last.
std::vector<Curve> readCurves(const Store& store, const Snapshot& snapshot, const std::vector<ModelPtr>& models) {
  std::vector<Curve> curves;
  for (auto run = snapshot.runs.rbegin(); run != snapshot.runs.rend() && curves.size() < mostCurves; ++run) {
    if (run->kind != "tune" || run->platform != snapshot.overview.platform) continue;
    const bool wanted = models.empty() ? curves.empty() || run->models == curves.back().run.models
                                       : tunedExactly(*run, snapshot.models, models);
    if (wanted) curves.insert(curves.begin(), {*run, store.estimates(run->id)});
  }
  return curves;
}

std::optional<Snapshot> readSnapshot(const Session& session, const std::vector<ModelPtr>& models,
                                     std::optional<int64_t> lastVersion, const std::stop_token& stop) {
  const Store& store = session.store();
  Snapshot snapshot{.version = store.version()};
  if (snapshot.version == lastVersion) return std::nullopt;
  session.target(stop);  // here, where a wait for a runner can be stopped
  snapshot.overview = models.empty() ? store_overview(session) : model_overview(session, models);
  snapshot.runs = store.runs();
  snapshot.models = store.models();
  snapshot.curves = readCurves(store, snapshot, models);
  for (const ModelPtr& model : models) snapshot.benchmarks.push_back(benchmark_history(session, *model));
  return snapshot;
}

}  // namespace

OpenRequest OpenRequest::withCut(const Cut& other) const {
  OpenRequest request = *this;
  request.cut = other;
  for (const std::string& name : cut.start_at) {
    if (std::ranges::count(other.start_at, name) > 0) continue;
    request.files.erase(name);
    if (!request.sizes) continue;
    request.sizes->shapes.erase(name);
    request.sizes->shape_ranges.erase(name);
  }
  return request;
}

const TaskRow* Snapshot::task(const std::string& key) const {
  const auto found = std::ranges::find(overview.tasks, key, &TaskRow::key);
  return found == overview.tasks.end() ? nullptr : &*found;
}

Workspace::Workspace() {
  timer_.setSingleShot(true);
  connect(&timer_, &QTimer::timeout, this, &Workspace::poll);
}

bool Workspace::setSettings(const Settings& settings) {
  if (session_ && session_->settings() == settings) return true;
  try {
    auto session = std::make_shared<const Session>(settings);
    session->store().version();
    session_ = std::move(session);
  } catch (const UserError& error) {
    storeFault_ = qt(error.what());
    Q_EMIT failed("Cannot use the store or the settings", storeFault_);
    return false;
  }
  restart();
  return true;
}

void Workspace::setOpening(bool fuse, DType precision, std::optional<int64_t> weightBudget) {
  const OpenOptions before =
      std::exchange(opening_, {.fuse = fuse, .precision = precision, .weight_budget = weightBudget});
  const bool same = before.fuse == fuse && before.precision == precision && before.weight_budget == weightBudget;
  if (same || documents_.empty()) return;
  std::vector<OpenRequest> requests;
  for (const Document& open : documents_) requests.push_back(open.request);
  load(std::move(requests), [this](std::vector<Document> loaded) { documents_ = std::move(loaded); });
}

void Workspace::open(OpenRequest request, Placement placement) {
  if (const QFileInfo file(request.source); request.text.isEmpty() && file.exists()) {
    request.source = file.absoluteFilePath();
  }
  const bool answered = request.sizes.has_value();
  load({std::move(request)}, [this, placement, answered](std::vector<Document> loaded) {
    const OpenRequest& done = loaded.front().request;
    if (answered && done.cut.empty() && loaded.front().model->imported) {
      writer_.enqueue(
          [session = session_, done](const std::stop_token&) {
            session->remember_sizes(toPath(done.source), *done.sizes);
            return true;
          },
          [](bool) {}, reporter("Cannot remember the sizes"));
    }
    if (placement == Placement::Alone) documents_.clear();
    if (placement != Placement::InPlace || documents_.empty()) {
      current_ = static_cast<int>(documents_.size());
      documents_.emplace_back();
    }
    documents_[static_cast<size_t>(current_)] = std::move(loaded.front());
  });
}

void Workspace::load(std::vector<OpenRequest> requests, std::function<void(std::vector<Document>)> place) {
  const QString title = "Cannot open " + QFileInfo(requests.front().source).fileName();
  if (!session_) return Q_EMIT failed(title, storeFault_ + "\nChoose another store with File > Open store.");
  foldedShare_.reset();
  opener_.start(
      [this, session = session_, requests = std::move(requests), options = opening_](const std::stop_token& stop) {
        const ImportProgress progress = openingProgress(stop);
        std::vector<Document> loaded;
        for (const OpenRequest& request : requests)
          loaded.push_back(withSizedRun(loadDocument(*session, request, options, progress, stop)));
        return loaded;
      },
      [this, place = std::move(place)](std::vector<Document> loaded) {
        place(std::move(loaded));
        browsing_ = false;
        restart();
        Q_EMIT opened();
        Q_EMIT openingChanged();
      },
      [this, title](const QString& cause) {
        Q_EMIT failed(title, cause);
        Q_EMIT openingChanged();
      });
  Q_EMIT openingChanged();
}

// It runs on the opener's thread, and tells the window of each new percent.
ImportProgress Workspace::openingProgress(const std::stop_token& stop) {
  return [this, stop, shown = int64_t{-1}](std::string_view, int64_t done, int64_t total) mutable {
    throw_if_stopped(stop);
    const int64_t percent = 100 * done / std::max<int64_t>(total, 1);
    if (std::exchange(shown, percent) == percent) return;
    opener_.post([this, stop, percent] {
      if (stop.stop_requested()) return;
      foldedShare_ = static_cast<double>(percent) / 100;
      Q_EMIT openingChanged();
    });
  };
}

void Workspace::browseStore() {
  if (!session_) return Q_EMIT failed("Cannot use the store", storeFault_);
  close();
  browsing_ = true;
  restart();
  Q_EMIT opened();
}

void Workspace::close() {
  opener_.cancel();
  documents_.clear();
  browsing_ = false;
  restart();
  Q_EMIT openingChanged();
}

void Workspace::setCurrent(int document) {
  if (std::exchange(current_, document) != document) restart();
}

void Workspace::takeFiguresAt(const NamedSizes& sizes) {
  if (isOpening() || document() == nullptr) return;
  opener_.start(
      [open = *document(), sizes](const std::stop_token&) {
        return withSizedRun({open.request, model_at(*open.model, sizes), open.symbolic});
      },
      [this, position = static_cast<size_t>(current_)](Document changed) {
        documents_.at(position) = std::move(changed);
        restart();
        Q_EMIT openingChanged();
      },
      [this](const QString& cause) {
        Q_EMIT failed("Cannot use these sizes", cause);
        Q_EMIT openingChanged();
      });
  Q_EMIT openingChanged();
}

const Document* Workspace::document() const {
  return documents_.empty() ? nullptr : &documents_.at(static_cast<size_t>(current_));
}

std::vector<ModelPtr> Workspace::models() const {
  std::vector<ModelPtr> all;
  for (const Document& open : documents_) all.push_back(open.model);
  return all;
}

QString Workspace::title() const {
  if (browsing_) return pathText(session_->store().path().filename());
  return model() ? qt(model()->name()) + (document()->request.cut.empty() ? "" : " (cut)") : QString();
}

NamedSizes Workspace::sizes() const { return model() ? named_sizes(model()->program, model()->sizes) : NamedSizes(); }

void Workspace::restart() {
  reader_.cancel();
  snapshot_ = {};
  benchmark_.reset();
  Q_EMIT contentChanged();
  refresh();
}

void Workspace::refresh() {
  busyPolls_ = 0;
  poll();
}

void Workspace::poll() {
  timer_.stop();
  if (!isOpen()) return;
  reader_.start([session = session_, all = models(), version = snapshot_.version](
                    const std::stop_token& stop) { return readSnapshot(*session, all, version, stop); },
                [this](std::optional<Snapshot> fresh) {
                  busyPolls_ = fresh ? busyPolls_ + 1 : std::min(busyPolls_ - 1, quickPolls + 2);
                  busyPolls_ = std::max(busyPolls_, 0);
                  timer_.start(busyPolls_ > quickPolls ? slowPollMs : quickPollMs);
                  if (!fresh) return;
                  snapshot_ = std::move(*fresh);
                  Q_EMIT snapshotChanged();
                },
                reporter("Cannot list the tasks"));
}

void Workspace::write(const QString& doing, std::function<void(Store&)> change) {
  writer_.enqueue(
      [session = session_, change = std::move(change)](const std::stop_token&) {
        Store store = session->writable_store();
        change(store);
        return true;
      },
      [this](bool) { refresh(); }, reporter("Cannot " + doing));
}

std::vector<BenchmarkResult> Workspace::benchmarkHistory() const {
  std::vector<BenchmarkResult> history;
  if (current_ < std::ssize(snapshot_.benchmarks)) history = snapshot_.benchmarks[static_cast<size_t>(current_)];
  if (benchmark_ && (history.empty() || history.back().time.when < benchmark_->profile.whole.time.when)) {
    history.push_back(benchmark_->profile.whole);
  }
  return history;
}

std::vector<BenchmarkResult> Workspace::benchmarksAtSizes() const {
  std::vector<BenchmarkResult> results;
  for (const BenchmarkResult& result : benchmarkHistory()) {
    if (std::optional<BenchmarkResult> part = benchmark_at(result, sizes())) results.push_back(std::move(*part));
  }
  return results;
}

std::optional<PeerResult> Workspace::lastPeer() const {
  std::optional<PeerResult> last;
  for (const BenchmarkResult& result : benchmarksAtSizes()) {
    if (!result.peers.empty())
      last = std::ranges::min(result.peers, {}, [](const PeerResult& peer) { return peer.time.ms; });
  }
  return last;
}

void Workspace::setBenchmark(Benchmark benchmark) {
  benchmark_ = std::move(benchmark);
  Q_EMIT benchmarkChanged();
  refresh();
}

Job::Failed Workspace::reporter(const QString& title) {
  return [this, title](const QString& cause) { Q_EMIT failed(title, cause); };
}

std::optional<Task> findTask(const Session& session, const std::vector<ModelPtr>& models, const std::string& key) {
  for (const ModelPtr& model : models) {
    const auto found = std::ranges::find(model->program.tasks, key, &Task::key);
    if (found != model->program.tasks.end()) return *found;
  }
  return session.store().task(key);
}

}  // namespace tilesmith::ui
