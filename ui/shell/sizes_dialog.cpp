// Asks for the sizes that an ONNX file leaves open, and for the values of inputs.
#include <QRegularExpression>
#include <QScrollArea>
#include <algorithm>
#include <limits>
#include <map>

#include "session/size_guess.h"
#include "session/tensor_files.h"
#include "session/typed_value.h"
#include "shell/dialogs.h"
#include "shell/main_window.h"
#include "theme/units.h"

namespace tilesmith::ui {
namespace {

// Reads "1x3x224x224", with commas or spaces too.
std::optional<Shape> parseShape(const QString& text) {
  static const QRegularExpression separator(R"(\s*[xX×,]\s*|\s+)");
  Shape shape;
  if (text == "scalar" || text == "()" || text == "[]") return shape;
  for (const QString& part : text.split(separator)) {
    bool number = false;
    shape.push_back(part.toUInt(&number));
    if (!number) return std::nullopt;
  }
  return shape;
}

class SizesDialog : public Dialog {
 public:
  explicit SizesDialog(MainWindow& window)
      : Dialog(&window, "sizesDialog", "Input sizes and values", "Open"),
        window_(window),
        document_(*window.context().workspace.document()) {
    content->addWidget(
        makeParagraph("Schedules are made for fixed sizes. Give those that the model will run with; "
                      "they are remembered for this file.",
                      Tone::Muted));
    auto* sheet = new QWidget;
    setRole(sheet, "sheet");
    auto* column = new QVBoxLayout(sheet);
    column->setSpacing(14);
    addSymbols(column);
    addInputs(column);
    column->addStretch();
    auto* scroll = new QScrollArea;
    scroll->setWidgetResizable(true);
    scroll->setFocusPolicy(Qt::NoFocus);
    scroll->setWidget(sheet);
    content->addWidget(scroll);
    resize(680, std::min(sheet->sizeHint().height() + 140, 560));
    if (!document_.model->imported || document_.model->imported->unbound.empty()) return;
    propose(usual_sizes(*document_.model));
    guesser_.start([model = document_.model](const std::stop_token&) { return guess_sizes(*model); },
                   [this](const std::optional<GuessedSizes>& sizes) {
                     if (sizes) propose(*sizes);
                   },
                   [](const QString&) {});  // the usual sizes stay
  }

 private:
  RememberedSizes given() const { return document_.request.sizes.value_or(RememberedSizes()); }
  static QLabel* nameLabel(const std::string& name) { return makeLabel(qt(name).simplified().left(40)); }

  // Until the user changes a field: the sizes fit only together.
  void propose(const GuessedSizes& sizes) {
    if (changed_) return;
    for (const auto& [symbol, size] : sizes.dims) {
      if (symbols_.contains(symbol)) symbols_[symbol]->setValue(static_cast<int>(size));
    }
    for (const auto& [input, shape] : sizes.shapes) {
      if (inputs_.contains(input)) inputs_.at(input).shape->setText(qt(shape_text(shape)));
    }
    changed_ = false;
  }

  void addSymbols(QBoxLayout* column) {
    QFormLayout* form = nullptr;
    for (const UnboundSize& size : document_.symbolic) {
      if (size.symbol.empty() || symbols_.contains(size.symbol)) continue;
      if (form == nullptr) form = addSection(column, "Named sizes");
      QSpinBox* box = makeSpinBox("dim", 0, std::numeric_limits<int>::max());
      box->setFixedWidth(110);
      box->setValue(static_cast<int>(given().dims.try_emplace(size.symbol, 1).first->second));
      connect(box, &QSpinBox::valueChanged, this, [this] { changed_ = true; });
      connect(box->findChild<QLineEdit*>(), &QLineEdit::textEdited, this, [this] { changed_ = true; });
      form->addRow(
          nameLabel(size.symbol),
          makeRow({box, makeLabel("in " + qt(size.input + ": " + size.declared).left(60), Tone::Muted), nullptr}));
      symbols_[size.symbol] = box;
    }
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
    input.shape->setToolTip("The whole shape, such as 1x3x224x224, or scalar. It overrides the named sizes.");
    connect(input.shape, &QLineEdit::textEdited, this, [this] { changed_ = true; });
    if (given().shapes.contains(name)) input.shape->setText(qt(shape_text(given().shapes[name])));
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

  bool apply() override {
    OpenRequest request{document_.request.source, document_.request.text, RememberedSizes(), {}, document_.request.cut};
    for (const auto& [name, input] : inputs_) {
      const QString text = input.shape->text().trimmed(), file = input.file->text().trimmed();
      if (!file.isEmpty()) request.files[name] = {file, input.use->currentIndex() == 0};
      if (text.isEmpty()) continue;
      const std::optional<Shape> shape = parseShape(text);
      if (!shape) return refuse(input.shape, "A shape is written as 1x3x224x224.");
      request.sizes->shapes[name] = *shape;
    }
    // A whole shape or a file of values overrides the named sizes in it.
    for (const UnboundSize& size : document_.symbolic) {
      const auto file = request.files.find(size.input);
      const bool fixed = file != request.files.end() && file->second.fixes &&
                         (size.symbol.empty() || !is_typed_value(file->second.path.toStdString()));
      if (fixed || request.sizes->shapes.contains(size.input)) continue;
      if (size.symbol.empty()) return refuse(inputs_.at(size.input).shape, qt(size.input) + " needs its whole shape.");
      request.sizes->dims[size.symbol] = symbols_.at(size.symbol)->value();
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

  MainWindow& window_;
  Document document_;
  std::map<std::string, QSpinBox*> symbols_;
  std::map<std::string, Input> inputs_;
  bool changed_ = false;
  Job guesser_;
};

}  // namespace

void showSizesDialog(MainWindow& window) { (new SizesDialog(window))->open(); }

}  // namespace tilesmith::ui
