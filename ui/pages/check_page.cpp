// Runs the tuned build against the untuned, unfused one, and against the outputs that the user expects.
#include <limits>

#include "pages/page.h"
#include "pages/pages.h"
#include "session/check.h"
#include "session/deployment.h"
#include "session/precision.h"
#include "theme/units.h"
#include "widgets/controls.h"
#include "widgets/table_view.h"

namespace tilesmith::ui {
namespace {

struct TensorFile {
  std::string name;
  bool input = true;
  QString path;  // empty if there is none
};

struct Outcome {
  TensorCheck check;
  QString against;
};

class CheckPage : public Page {
 public:
  explicit CheckPage(Context& shared) : Page(shared, "Check") {
    setColumns();
    fileTable_ = new TableView(files_, "checkFiles");
    auto* results = new TableView(outcomes_, "checkResults");
    results->setEmptyText(
        "Check runs the build that would be exported against the untuned, unfused one.\n"
        "If they disagree, it names the first tensor at which they do.");
    results->setWrapping();
    verdict_->setObjectName("checkVerdict");
    seed_->setToolTip("For the inputs that have no file");
    seed_->setFixedWidth(70);
    QPushButton* folder = makeButton("Test data folder…", "testData", [this] {
      askToOpen(this, "A folder of input_N and output_N files", {}, [this](const QString& path) { takeFolder(path); });
    });
    folder->setToolTip("One that holds input_0.pb, output_0.pb and so on, or the same as .npy files");
    QWidget* top = makeColumn({makeStrip({makeHeading("Tensors"), nullptr,
                                          makeButton("Choose a file…", "chooseTensor", [this] { chooseFile(); }),
                                          folder, makeButton("Clear", "clearTensors", [this] { listTensors(); }),
                                          makeLabel("Seed", Tone::Muted), seed_}),
                               fileTable_});
    placeholder_ = new Placeholder(
        makeSplit(Qt::Vertical, {{top, 1}, {makeColumn({makeStrip({verdict_, find_, peers_, check_}), results}), 1}}));
    makeColumn({placeholder_}, this);
    connect(fileTable_, &QTableView::activated, this, &CheckPage::chooseFile);
    refreshOn(context, &Context::stateChanged, &Context::preferencesChanged);
    refreshOn(workspace, &Workspace::snapshotChanged);
  }

 private:
  void setColumns() {
    const auto file = [this](int i) -> const TensorFile& { return files_->item(i); };
    files_->setColumns({
        {.title = "Name", .text = [file](int i) { return qt(file(i).name); }, .width = 26},
        {.title = "Role", .text = [file](int i) { return file(i).input ? "input" : "expected output"; }, .width = 15},
        {.title = "Values",
         .text = [file](int i) { return !file(i).path.isEmpty() ? file(i).path
                                        : file(i).input         ? "random"
                                                                : "none"; },
         .tone = [file](int i) { return file(i).path.isEmpty() ? Tone::Muted : Tone::Plain; }},
    });
    const auto result = [this](int i) -> const TensorCheck& { return outcomes_->item(i).check; };
    outcomes_->setColumns({
        {.title = "Tensor", .text = [result](int i) { return qt(result(i).name); }, .width = 26},
        {.title = "Against", .text = [this](int i) { return outcomes_->item(i).against; }, .width = 20},
        {.title = "Largest error",
         .number = [result](int i) { return result(i).error; },
         .unit = Unit::Decimal,
         .width = 12},
        {.title = "Allowed",
         .number = [result](int i) { return result(i).allowed; },
         .unit = Unit::Decimal,
         .width = 9},
        {.title = "Result",
         .text =
             [result](int i) {
               return qt(result(i).passed() ? "matches " + result(i).note : result(i).fault).trimmed();
             },
         .tone = [result](int i) { return result(i).passed() ? Tone::Good : Tone::Bad; }},
    });
  }

  void refresh() override {
    check_->setEnabled(context.isMachineFree());
    QStringList peers;
    for (const std::string& name : context.peers().names) peers << qt(peer_title(name));
    peers_->setText(peers.isEmpty() ? "Add your runtime…" : "Also against " + peers.join(" and ") + "…");
    peers_->setVisible(workspace.model() && workspace.model()->imported);
    peers_->setEnabled(context.isIdle());
    if (std::exchange(model_, workspace.model()) != workspace.model() && model_) listTensors();
    if (checked_ && !workspace.schedules().empty() && *checked_ != workspace.schedules()) {
      say("Outdated: the schedules have changed since the last check", Tone::Warning);
    }
    if (model_ && model_->is_complete()) return placeholder_->showContent();
    placeholder_->showMessage("There is no whole model to check",
                              model_ ? "The Model page lists what is missing." : "Open a model first.");
  }

  void listTensors() {
    std::vector<TensorFile> files;
    for (const std::string& name : input_names(*model_)) files.push_back({name, true});
    for (const std::string& name : output_names(*model_)) files.push_back({name, false});
    files_->replace(std::move(files));
    fileTable_->selectItems({0});
    say("Not checked yet", Tone::Muted);
  }

  void chooseFile() {
    const std::vector<int> items = fileTable_->selectedItems();
    if (items.empty()) return;
    askToOpen(this, "Choose a tensor", "Tensors (*.npy *.pb)", [this, item = items.front()](const QString& path) {
      std::vector<TensorFile> files = files_->items();
      files.at(static_cast<size_t>(item)).path = path;
      files_->update(std::move(files));
      say("Not checked yet", Tone::Muted);
    });
  }

  void takeFolder(const QString& folder) {
    listTensors();
    folder_ = folder;
    job_.start([model = model_, folder](const std::stop_token&) { return read_test_data(toPath(folder), *model); },
               [this](const TestData& found) {
                 std::vector<TensorFile> files = files_->items();
                 for (TensorFile& file : files) {
                   if ((file.input ? found.inputs : found.outputs).contains(file.name)) file.path = folder_;
                 }
                 files_->update(std::move(files));
               },
               workspace.reporter("Cannot read the test data"));
  }

  static CheckRequest requestOf(const Model& model, const std::vector<TensorFile>& files, const QString& folder) {
    std::optional<TestData> inFolder;
    CheckRequest request{.tolerance = default_tolerance(model)};
    for (const TensorFile& file : files) {
      if (file.path.isEmpty()) continue;
      if (file.path == folder && !inFolder) inFolder = read_test_data(toPath(folder), model);
      (file.input ? request.inputs : request.expected)[file.name] =
          file.path == folder ? (file.input ? inFolder->inputs : inFolder->outputs).at(file.name)
                              : read_tensor_file(toPath(file.path));
    }
    return request;
  }

  void check() {
    say("Checking…", Tone::Muted);
    context.activity.start(
        "Checking",
        [session = workspace.session(), model = model_, files = files_->items(), folder = folder_,
         seed = seed_->value(),
         peers = context.peers()](const std::stop_token& stop, const ProgressFunction& progress) {
          CheckRequest request = requestOf(*model, files, folder);
          request.peers = peers;
          request.seed = static_cast<uint64_t>(seed);
          session->target(stop);
          std::string schedules = schedules_digest(selected_steps(plan_export(*session, *model)));
          return std::pair(std::move(schedules), check_model(*session, *model, request, stop, progress));
        },
        [this](const std::pair<std::string, CheckReport>& checked) {
          showReport(checked.second);
          checked_ = checked.first;
        },
        [this](const QString& cause) {
          say("Not checked yet", Tone::Muted);
          context.reporter("Cannot check the model")(cause);
        });
  }

  void showReport(const CheckReport& report) {
    std::vector<Outcome> outcomes;
    const QString untuned = report.is_rounded ? "float32 build" : "untuned build";
    if (report.first_divergence) outcomes.push_back({*report.first_divergence, untuned});
    for (const TensorCheck& each : report.against_untuned) outcomes.push_back({each, untuned});
    for (const TensorCheck& each : report.against_expected) outcomes.push_back({each, "expected output"});
    QStringList matched{"the " + untuned};
    if (!report.against_expected.empty()) matched << "the expected values";
    const PeerCheck* differing = nullptr;
    for (const PeerCheck& peer : report.against_peers) {
      matched << qt(peer_title(peer.name) + ' ' + peer.version);
      if (peer.first_divergence && differing == nullptr) differing = &peer;
      if (peer.first_divergence) outcomes.push_back({*peer.first_divergence, matched.back()});
      for (const TensorCheck& each : peer.outputs) {
        if (!peer.first_divergence || each.name != peer.first_divergence->name)
          outcomes.push_back({each, matched.back()});
      }
    }
    const QString failed = "Failed" + atText(report.sizes) + ": ";
    if (report.passed()) {
      const QString others =
          report.by_size.size() > 1 ? " at " + plural(std::ssize(report.by_size), "size") + ". Listed" : "";
      say("Passed: every output matches " + matched.join(" and ") + others + atText(report.sizes), Tone::Good);
    } else if (differing != nullptr && !report.first_divergence) {
      say(failed + qt(peer_title(differing->name)) + " first differs at " + qt(differing->first_divergence->name),
          Tone::Bad);
      find_->setVisible(differing->node >= 0);
      Q_EMIT context.nodeRequested(differing->node);
    } else {
      say(report.first_divergence ? failed + "the builds first diverge at " + qt(report.first_divergence->name)
                                  : failed + "an output differs",
          Tone::Bad);
    }
    outcomes_->replace(std::move(outcomes));
  }

  void say(const QString& verdict, Tone tone) {
    checked_.reset();
    find_->hide();
    verdict_->setText(verdict);
    setTone(verdict_, tone);
    outcomes_->replace({});
  }

  ModelPtr model_;
  std::optional<std::string> checked_;  // the schedules that the verdict is about
  QString folder_;                      // the path of the tensors that come from a folder of test data
  ListModel<TensorFile>* files_ = new ListModel<TensorFile>(this);
  ListModel<Outcome>* outcomes_ = new ListModel<Outcome>(this);
  TableView* fileTable_ = nullptr;
  QSpinBox* seed_ = makeSpinBox("checkSeed", 0, std::numeric_limits<int>::max());
  ElidedLabel* verdict_ = new ElidedLabel(QFont::Medium);
  QPushButton* find_ = makeButton("Show the node", "showDivergence", [this] { Q_EMIT context.pageRequested("Model"); });
  QPushButton* peers_ = makeButton({}, "checkPeers", [this] { Q_EMIT context.peersRequested(); });
  QPushButton* check_ = makePrimaryButton("Check", "runCheck", [this] { check(); });
  Placeholder* placeholder_ = nullptr;
  Job job_;
};

}  // namespace

QWidget* makeCheckPage(Context& context) { return new CheckPage(context); }

}  // namespace tilesmith::ui
