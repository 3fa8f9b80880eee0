// What is open: the store, the models, and the latest reading of their records.
#pragma once

#include <QObject>
#include <QTimer>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "bridge/job.h"
#include "inspect/profile.h"
#include "onnx/cut.h"
#include "session/overview.h"
#include "theme/theme.h"

namespace tilesmith::ui {

using SessionPtr = std::shared_ptr<const Session>;

struct InputFile {
  QString path;       // or else the numbers themselves
  bool fixes = true;  // the input becomes a constant; or else trials are timed on these values
};

struct OpenRequest {
  QString source;                          // as the command line names a model; with `text`, the workload's name
  QString text;                            // a workload that is in no file
  std::optional<RememberedSizes> sizes;    // without them, those that were given last time
  std::map<std::string, InputFile> files;  // by input
  Cut cut = {};
  int64_t bound = kDefaultBound;  // of the sizes that data decides

  OpenRequest withCut(const Cut& other) const;  // and without what it said of the starts that are gone
};

struct Document {
  OpenRequest request;
  ModelPtr model;
  std::vector<UnboundSize> symbolic;  // the sizes that the file leaves open, given or not
  // The model's run at Model::sizes, and what runs_in() makes of it.
  std::shared_ptr<const Program> sized = {};
  std::vector<double> runs = {};
};

struct Curve {
  StoredRun run;
  std::vector<EstimatePoint> points;
};

// The store at one moment.
struct Snapshot {
  std::optional<int64_t> version;  // none until it has been read
  Overview overview;
  std::vector<StoredModel> models;
  std::vector<StoredRun> runs;
  std::vector<Curve> curves;                             // of the last few runs that tuned what is open, oldest first
  std::vector<std::vector<BenchmarkResult>> benchmarks;  // for each open model, oldest first

  const TaskRow* task(const std::string& key) const;
};

struct Benchmark {
  Profile profile;
};

class Workspace : public QObject {
  Q_OBJECT

 public:
  enum class Placement { Alone, Beside, InPlace };  // relative to the models that are open

  Workspace();

  // A store that cannot be used is reported, and the earlier one stays.
  bool setSettings(const Settings& settings);
  void setOpening(bool fuse, DType precision, std::optional<int64_t> weightBudget = {});
  const SessionPtr& session() const { return session_; }  // not null while something is open

  void open(OpenRequest request, Placement placement = Placement::Alone);
  void browseStore();
  void close();
  void setCurrent(int document);
  void takeFiguresAt(const NamedSizes& sizes);  // of the current model, whose sizes vary

  bool isOpening() const { return opener_.running(); }
  std::optional<double> foldedShare() const { return foldedShare_; }  // while an opening folds constants
  bool isOpen() const { return browsing_ || !documents_.empty(); }
  int current() const { return current_; }
  const Document* document() const;  // the current one; null while browsing the store
  ModelPtr model() const { return document() != nullptr ? document()->model : nullptr; }
  std::vector<ModelPtr> models() const;
  QString title() const;
  NamedSizes sizes() const;  // at which the current model's figures are taken; none if they are fixed

  const Snapshot& snapshot() const { return snapshot_; }
  // A digest of the schedules that the current model would be exported with, or nothing until the store is read.
  std::string schedules() const { return model() ? snapshot_.overview.schedules_of(model()->program) : std::string(); }
  // Reads the store now, instead of at the next poll.
  void refresh();
  void write(const QString& doing, std::function<void(Store&)> change);

  const std::optional<Benchmark>& benchmark() const { return benchmark_; }  // of the current model
  bool benchmarkIsCurrent() const { return benchmark_ && benchmark_->profile.whole.record.schedules == schedules(); }
  // The store's, and that one if the store could not keep it.
  std::vector<BenchmarkResult> benchmarkHistory() const;
  // What those measured at sizes().
  std::vector<BenchmarkResult> benchmarksAtSizes() const;
  // The fastest peer of the last of those that had any.
  std::optional<PeerResult> lastPeer() const;
  void setBenchmark(Benchmark benchmark);

  Job::Failed reporter(const QString& title);  // emits failed()

 Q_SIGNALS:
  void openingChanged();
  void opened();
  void contentChanged();  // the models or the session; the snapshot is then empty until snapshotChanged()
  void snapshotChanged();
  void benchmarkChanged();
  void logged(const QString& line, tilesmith::ui::Tone tone = Tone::Plain);
  void failed(const QString& title, const QString& cause);

 private:
  void load(std::vector<OpenRequest> requests, std::function<void(std::vector<Document>)> place);
  ImportProgress openingProgress(const std::stop_token& stop);
  void restart();
  void poll();

  SessionPtr session_;
  QString storeFault_;   // why there is no session
  OpenOptions opening_;  // without bindings
  bool browsing_ = false;
  std::vector<Document> documents_;
  int current_ = 0;
  std::optional<double> foldedShare_;
  Snapshot snapshot_;
  std::optional<Benchmark> benchmark_;
  int busyPolls_ = 0;  // how many in a row have found a change
  QTimer timer_;
  Job opener_, reader_, writer_;
};

// A task of the models, or else of the store. There is none for one of TVM's. It may block.
std::optional<Task> findTask(const Session& session, const std::vector<ModelPtr>& models, const std::string& key);

}  // namespace tilesmith::ui
