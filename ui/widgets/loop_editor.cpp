#include "widgets/loop_editor.h"

#include <QScrollArea>
#include <algorithm>
#include <limits>
#include <utility>

#include "schedule/text.h"
#include "theme/units.h"

namespace tilesmith::ui {

LoopEditor::LoopEditor(std::function<void(const Result<Steps>&)> edited)
    : edited_(std::move(edited)),
      stageBox_(makeComboBox({}, "stage", [this] { showStage(); })),
      stageChoices_(new ChoiceList("Its place and its memory", edited_)),
      algorithms_(new ChoiceList("The task's algorithm", edited_)) {
  auto* sheet = new QWidget;
  setRole(sheet, "sheet");
  list_ = new QVBoxLayout(sheet);
  list_->setContentsMargins(10, 8, 6, 8);
  list_->setSpacing(3);
  stageBox_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  QWidget* heading = makeRow({makeLabel("Stage", Tone::Muted), stageBox_});
  static_cast<QBoxLayout*>(heading->layout())->setStretch(1, 1);
  list_->addWidget(heading);
  list_->addSpacing(3);
  list_->addWidget(stageChoices_);
  list_->addWidget(algorithms_);
  list_->addStretch();
  auto* scroll = new QScrollArea;
  scroll->setWidgetResizable(true);
  scroll->setWidget(sheet);
  makeColumn({scroll}, this);
}

void LoopEditor::setRules(const Target& target, bool winograd) {
  target_ = target;
  winograd_ = winograd;
}

void LoopEditor::setSchedule(const Dag& dag, const Steps& steps) {
  dag_ = dag;
  steps_ = steps;
  Result<std::vector<EditableStage>> stages = editable_stages(dag, steps);
  stages_ = stages ? std::move(*stages) : std::vector<EditableStage>();
  const QString previous = stageBox_->currentText();
  stageBox_->clear();
  for (const EditableStage& each : stages_) stageBox_->addItem(qt(each.name));
  const auto iterations = [](const EditableStage& each) {
    double product = 1;
    for (const EditableStage::Row& loop : each.loops) product *= static_cast<double>(loop.count);
    return product;
  };
  const auto largest = std::ranges::max_element(stages_, {}, iterations);
  const int same = stageBox_->findText(previous);
  stageBox_->setCurrentIndex(same >= 0 ? same : static_cast<int>(largest - stages_.begin()));
  showStage();
}

void LoopEditor::addRow() {
  const size_t i = rows_.size();
  const int position = static_cast<int>(i);
  const auto loop = [this, i] { return stage().loops.at(i).loop; };
  QStringList kinds;
  for (auto kind : {LoopKind::Serial, LoopKind::Parallel, LoopKind::Unrolled, LoopKind::Vector, LoopKind::Dot})
    kinds << qt(to_string(kind));
  Row row{};
  row.name = new ElidedLabel;
  row.name->setFont(codeFont());
  row.name->setMinimumWidth(48);
  row.count = makeSpinBox("count", 1, std::numeric_limits<int>::max());
  row.count->setFixedWidth(68);
  row.kind = makeComboBox(kinds, "kind", [=, this] {
    edited_(set_loop_kind(dag_, steps_, stage().id, loop(), static_cast<LoopKind>(rows_[i].kind->currentIndex())));
  });
  row.up = makeToolButton("up", "Move outwards",
                          [=, this] { edited_(move_loop(dag_, steps_, stage().id, loop(), position - 1)); });
  row.down = makeToolButton("down", "Move inwards",
                            [=, this] { edited_(move_loop(dag_, steps_, stage().id, loop(), position + 1)); });
  QToolButton* split = makeToolButton("split", "Split off an inner loop",
                                      [=, this] { edited_(split_loop(dag_, steps_, stage().id, loop(), 2)); });
  connect(row.count, &QSpinBox::valueChanged, this,
          [=, this](int count) { edited_(set_loop_count(dag_, steps_, stage().id, loop(), count)); });
  row.widget = makeRow({row.name, row.count, row.kind, row.up, row.down, split});
  row.widget->layout()->setSpacing(2);
  list_->insertWidget(list_->indexOf(stageChoices_), row.widget);
  rows_.push_back(row);
}

void LoopEditor::showStage() {
  const size_t count = stages_.empty() ? 0 : stage().loops.size();
  while (rows_.size() < count) addRow();
  for (size_t i = 0; i < rows_.size(); ++i) {
    const Row& row = rows_[i];
    row.widget->setVisible(i < count);
    if (i >= count) continue;
    const EditableStage::Row& loop = stage().loops[i];
    const QSignalBlocker blocker(row.count);
    row.name->setText(qt(loop.name));
    setTone(row.name, loop.reduction ? Tone::Warning : Tone::Plain);
    row.count->setValue(static_cast<int>(loop.count));
    row.count->setEnabled(loop.loop.level > 0);
    row.count->setToolTip(loop.loop.level > 0 ? "The loop's count" : "An axis's outermost loop covers the rest of it");
    row.kind->setCurrentIndex(static_cast<int>(loop.kind));
    row.up->setEnabled(i > 0);
    row.down->setEnabled(i + 1 < count);
  }
  showChoices();
}

// Finding them runs the rules, which is spared while they cannot be seen.
void LoopEditor::showChoices() {
  if (!isVisible()) return;
  stageChoices_->setChoices(stages_.empty() ? std::vector<EditableChoice>()
                                            : stage_choices(dag_, target_, steps_, stage().id));
  algorithms_->setChoices(algorithm_choices(dag_, target_, steps_, winograd_));
}

}  // namespace tilesmith::ui
