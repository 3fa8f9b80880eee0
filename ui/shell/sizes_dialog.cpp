// Asks for the sizes that an ONNX file leaves open, for its state, and for the values of inputs.
#include <fmt/ranges.h>

#include <QRegularExpression>
#include <QScrollArea>
#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "session/size_guess.h"
#include "session/size_options.h"
#include "session/tensor_files.h"
#include "session/typed_value.h"
#include "shell/dialogs.h"
#include "shell/main_window.h"
#include "theme/units.h"

namespace tilesmith::ui {
namespace {

constexpr int derived = -1;  // in the box of a size that follows from others

// Reads "1x3x32..960x32..960", with commas or spaces too.
Result<std::vector<Interval>> parseShape(QString text) {
  static const QRegularExpression separator(R"(\s*[xX×,]\s*|\s+)"), dots(R"(\s*\.\.\s*)");
  if (text == "()" || text == "[]") text = "scalar";
  return parse_ranged_shape(text.replace(dots, "..").replace(separator, "x").toStdString());
}

QString statesText(const RememberedSizes& sizes) {
  QStringList pairs;
  for (const auto& [output, input] : sizes.states) pairs << qt(output + '=' + input);
  return pairs.join(", ");
}

QString typicalText(const RememberedSizes& sizes, const std::string& name) {
  return sizes.typical.contains(name) ? qt(fmt::to_string(fmt::join(sizes.typical.at(name), ", "))) : QString();
}

class SizesDialog : public Dialog {
 public:
  explicit SizesDialog(MainWindow& window)
      : Dialog(&window, "sizesDialog", "Input sizes and values", "Open"),
        window_(window),
        document_(*window.context().workspace.document()) {
    content->addWidget(makeParagraph(
        "Give the sizes that the model will run with: one value each, or a range if it varies between runs. "
        "They are remembered for this file.",
        Tone::Muted));
    auto* sheet = new QWidget;
    setRole(sheet, "sheet");
    auto* column = new QVBoxLayout(sheet);
    column->setSpacing(14);
    addSymbols(column);
    addState(column);
    addBound(column);
    addInputs(column);
    column->addStretch();
    auto* scroll = new QScrollArea;
    scroll->setWidgetResizable(true);
    scroll->setFocusPolicy(Qt::NoFocus);
    scroll->setWidget(sheet);
    content->addWidget(scroll);
    resize(760, std::min(sheet->sizeHint().height() + 180, 600));
    fill(given());
    if (!document_.model->imported || document_.symbolic.empty()) return;
    ranges_ = guess_ranges(*document_.model, document_.symbolic);
    vary_->setChecked(document_.model->varies());
    (document_.model->varies() ? ranges_ : fixed_) = given();
    content->insertWidget(1, vary_);
    if (!document_.model->imported->unbound.empty()) guessSizes();
  }

 private:
  RememberedSizes given() const { return document_.request.sizes.value_or(RememberedSizes()); }
  static QLabel* nameLabel(const std::string& name) { return makeLabel(qt(name).simplified().left(40)); }

  // A model with a cache is of little use at one size, so it starts with its ranges.
  void guessSizes() {
    proposeFixed(first_guess(*document_.model));
    const auto grows = [](const auto& entry) { return entry.second.low == 0; };
    if (!ranges_.states.empty() && std::ranges::any_of(ranges_.dim_ranges, grows)) vary_->click();
    const auto keepUsual = [](const QString&) {};
    guesser_.enqueue([model = document_.model](const std::stop_token&) { return guess_sizes(*model); },
                     [this](const std::optional<GuessedSizes>& sizes) {
                       if (sizes) proposeFixed(*sizes);
                     },
                     keepUsual);
    if (document_.request.sizes || ranges_.states.empty()) return;
    guesser_.enqueue([model = document_.model](const std::stop_token&) { return working_ranges(*model); },
                     [this](const std::optional<RememberedSizes>& sizes) {
                       if (!sizes || std::exchange(ranges_, *sizes) == *sizes) return;
                       if (!changed_ && vary_->isChecked()) fill(ranges_);
                     },
                     keepUsual);
  }

  // It is shown only until the user changes a field: the sizes fit only together.
  void proposeFixed(const GuessedSizes& sizes) {
    fixed_ = given();
    fixed_.dims.insert(sizes.dims.begin(), sizes.dims.end());
    fixed_.shapes.insert(sizes.shapes.begin(), sizes.shapes.end());
    if (!changed_ && !vary_->isChecked()) fill(fixed_);
  }

  QCheckBox* makeVaryBox() {
    QCheckBox* box =
        makeCheckBox("Propose ranges and state, so that one library serves every size", "varySizes", false);
    box->setParent(this);
    box->setVisible(document_.model->imported && !document_.symbolic.empty());
    connect(box, &QCheckBox::clicked, this, [this](bool varies) { fill(varies ? ranges_ : fixed_); });
    return box;
  }

  void fill(const RememberedSizes& sizes) {
    const bool varies = !sizes.dim_ranges.empty() || !sizes.shape_ranges.empty();
    for (const auto& [name, symbol] : symbols_) {
      const Interval range = dim_of(sizes, name).value_or(varies ? Interval{derived, derived} : Interval{1, 1});
      symbol.low->setValue(static_cast<int>(range.low));
      symbol.high->setValue(range.high > range.low ? static_cast<int>(range.high) : 0);
      symbol.typical->setText(typicalText(sizes, name));
    }
    for (const auto& [name, input] : inputs_) {
      const auto shape = shape_of(sizes, name);
      input.shape->setText(shape ? qt(ranged_shape_text(*shape)) : QString());
    }
    state_->setText(statesText(sizes));
    changed_ = false;
  }

  QSpinBox* makeSizeBox(const char* name, int lowest, const QString& lowestText) {
    QSpinBox* box = makeSpinBox(name, lowest, std::numeric_limits<int>::max(), lowestText);
    box->setFixedWidth(90);
    connect(box, &QSpinBox::valueChanged, this, [this] { changed_ = true; });
    connect(box->findChild<QLineEdit*>(), &QLineEdit::textEdited, this, [this] { changed_ = true; });
    return box;
  }

  void addSymbols(QBoxLayout* column) {
    QFormLayout* form = nullptr;
    for (const UnboundSize& size : document_.symbolic) {
      if (size.symbol.empty() || symbols_.contains(size.symbol)) continue;
      if (form == nullptr) form = addSection(column, "Named sizes");
      const Symbol symbol{makeSizeBox("dim", derived, "derived"), makeSizeBox("dimHigh", 0, "fixed"), new QLineEdit};
      symbol.low->setToolTip("Its value, or the low end of its range. Below 0, it follows from sizes that vary.");
      symbol.high->setToolTip("The high end of its range");
      symbol.typical->setObjectName("typical");
      symbol.typical->setPlaceholderText("typical values");
      symbol.typical->setToolTip("Those that tuning weighs, such as 16, 128. By default, a spread over the range.");
      symbol.typical->setFixedWidth(120);
      symbol.typical->setEnabled(false);
      connect(symbol.typical, &QLineEdit::textEdited, this, [this] { changed_ = true; });
      connect(symbol.high, &QSpinBox::valueChanged, this, [symbol](int high) { symbol.typical->setEnabled(high > 0); });
      auto* place = new ElidedLabel;
      place->setText("in " + qt(size.input + ": " + size.declared).left(200));
      setTone(place, Tone::Muted);
      form->addRow(nameLabel(size.symbol),
                   makeRow({symbol.low, makeLabel("to", Tone::Muted), symbol.high, symbol.typical, place}));
      symbols_[size.symbol] = symbol;
    }
  }

  void addState(QBoxLayout* column) {
    state_->setObjectName("state");
    connect(state_, &QLineEdit::textEdited, this, [this] { changed_ = true; });
    state_->setParent(this);
    state_->setVisible(document_.model->imported.has_value());
    if (!document_.model->imported) return;
    const QString guessed = statesText({.states = guess_states(*document_.model)});
    state_->setPlaceholderText(guessed.isEmpty() ? "OUTPUT=INPUT, ..." : "none; its names suggest " + guessed);
    state_->setToolTip(
        "The library keeps each output, and feeds it to the input in the next run. One * on each side stands for the "
        "same text.");
    addSection(column, "State")->addRow("Keep", state_);
  }

  void addBound(QBoxLayout* column) {
    bound_->setParent(this);
    bound_->setValue(static_cast<int>(document_.request.bound));
    const bool applies = document_.model->program.control || !document_.model->is_complete();
    bound_->setVisible(applies && document_.model->imported);
    if (!applies || !document_.model->imported) return;
    bound_->setFixedWidth(90);
    bound_->setToolTip("The most that a size can be where data decides it and nothing else limits it");
    addSection(column, "Sizes that data decides")->addRow("Bound", bound_);
  }

  void addInputs(QBoxLayout* column) {
    QFormLayout* form = addSection(column, "Inputs");
    for (const std::string& name : input_names(*document_.model)) addInput(form, name);
    for (const UnboundSize& size : document_.symbolic) {
      if (!inputs_.contains(size.input)) addInput(form, size.input);  // cut away, but a start's shape follows from it
    }
    for (const auto& [name, file] : document_.request.files) {
      if (!inputs_.contains(name)) addInput(form, name);  // a workload's input, once it is fixed
    }
  }

  QString declaredShape(const std::string& name) const {
    const auto symbolic = std::ranges::find(document_.symbolic, name, &UnboundSize::input);
    if (symbolic != document_.symbolic.end()) return qt(symbolic->declared);
    const ImportedModel& model = *document_.model->imported;
    const auto input =
        std::ranges::find_if(model.graph.inputs, [&](ValueId value) { return model.graph[value].name == name; });
    return input == model.graph.inputs.end() ? QString() : qt(model.type_text(*input));
  }

  void addInput(QFormLayout* form, const std::string& name) {
    const auto known = document_.request.files.find(name);
    const InputFile file = known != document_.request.files.end() ? known->second : InputFile();
    const Input input{new QLineEdit, new QLineEdit(file.path),
                      makeComboBox({"Fix it to", "Time trials on"}, "fileUse")};
    input.shape->setObjectName("shape");
    input.shape->setToolTip(
        "The whole shape, such as 1x3x224x224 or 1x3x32..960x32..960, or scalar. It overrides the named sizes.");
    connect(input.shape, &QLineEdit::textEdited, this, [this] { changed_ = true; });
    input.use->setCurrentIndex(file.fixes ? 0 : 1);
    input.file->setObjectName("inputFile");
    input.file->setPlaceholderText("a file, or a number");
    input.file->setToolTip("A .npy or .pb file, or the numbers themselves, such as 16000 or 0.5, 0.5, 1");
    QToolButton* browse = makeToolButton("open", "Choose a .npy or .pb file", [this, input] {
      askToOpen(this, "Choose a tensor", "Tensors (*.npy *.pb)",
                [input](const QString& path) { input.file->setText(path); });
    });
    form->addRow(nameLabel(name), makeRow({input.shape, input.use, input.file, browse}));
    document_.model->imported ? input.shape->setPlaceholderText(declaredShape(name)) : input.shape->hide();
    inputs_[name] = input;
  }

  bool takeInputs(OpenRequest& request) {
    for (const auto& [name, input] : inputs_) {
      const QString text = input.shape->text().trimmed(), file = input.file->text().trimmed();
      if (!file.isEmpty()) request.files[name] = {file, input.use->currentIndex() == 0};
      if (text.isEmpty()) continue;
      const Result<std::vector<Interval>> shape = parseShape(text);
      if (!shape) return refuse(input.shape, "A shape is written as 1x3x224x224, and " + qt(shape.reason()) + '.');
      set_shape(*request.sizes, name, *shape);
    }
    return true;
  }

  bool takeSymbol(RememberedSizes& sizes, const std::string& name) {
    const auto [low, high, typical] = symbols_.at(name);
    if (low->value() == derived) return true;
    const Interval range{low->value(), high->value() > 0 ? high->value() : low->value()};
    if (range.high < range.low) return refuse(high, qt(name) + " ends below its start.");
    set_dim(sizes, name, range);
    if (range.low == range.high || typical->text().trimmed().isEmpty()) return true;
    const Result<std::vector<int64_t>> values = parse_typical_sizes(typical->text().toStdString());
    if (!values) return refuse(typical, capitalized(qt(values.reason())) + '.');
    if (values->front() < range.low || values->back() > range.high) {
      return refuse(typical, "The typical values of " + qt(name) + " must lie in its range.");
    }
    sizes.typical[name] = *values;
    return true;
  }

  bool takeStates(RememberedSizes& sizes) {
    for (const QString& text : state_->text().trimmed().split(',', Qt::SkipEmptyParts)) {
      const auto state = parse_state(text.toStdString());
      if (!state) return refuse(state_, capitalized(qt(state.reason())) + ", as in present.*=past.*");
      sizes.states.push_back(*state);
    }
    return true;
  }

  bool apply() override {
    OpenRequest request{document_.request.source, document_.request.text, RememberedSizes(), {}, document_.request.cut};
    request.bound = bound_->value();
    if (!takeInputs(request) || !takeStates(*request.sizes)) return false;
    // A whole shape or a file of values overrides the named sizes in it.
    for (const UnboundSize& size : document_.symbolic) {
      const auto file = request.files.find(size.input);
      const bool fixed = file != request.files.end() && file->second.fixes &&
                         (size.symbol.empty() || !is_typed_value(file->second.path.toStdString()));
      if (fixed || shape_of(*request.sizes, size.input)) continue;
      if (size.symbol.empty()) return refuse(inputs_.at(size.input).shape, qt(size.input) + " needs its whole shape.");
      if (!takeSymbol(*request.sizes, size.symbol)) return false;
    }
    window_.open(request, Workspace::Placement::InPlace);
    return true;
  }

  bool refuse(QWidget* field, const QString& reason) {
    fault->setText(reason);
    field->setFocus();
    return false;
  }

  struct Input {
    QLineEdit* shape;
    QLineEdit* file;
    QComboBox* use;
  };

  struct Symbol {
    QSpinBox* low;
    QSpinBox* high;  // 0 for a fixed size
    QLineEdit* typical;
  };

  MainWindow& window_;
  Document document_;
  RememberedSizes fixed_, ranges_;  // the two proposals
  QCheckBox* vary_ = makeVaryBox();
  QLineEdit* state_ = new QLineEdit;
  QSpinBox* bound_ = makeSpinBox("bound", 1, std::numeric_limits<int>::max(), {});
  std::map<std::string, Symbol> symbols_;
  std::map<std::string, Input> inputs_;
  bool changed_ = false;
  Job guesser_;
};

}  // namespace

void showSizesDialog(MainWindow& window) { (new SizesDialog(window))->open(); }

}  // namespace tilesmith::ui
