#include "widgets/choice_list.h"

#include <utility>

#include "theme/units.h"

namespace tilesmith::ui {

ChoiceList::ChoiceList(const QString& heading, std::function<void(const Result<Steps>&)> edited)
    : edited_(std::move(edited)) {
  auto* list = new QVBoxLayout(this);
  list->setContentsMargins(0, 8, 0, 0);
  list->setSpacing(3);
  list->addWidget(makeLabel(heading, Tone::Muted));
  hide();
}

void ChoiceList::addRow() {
  constexpr int farthest = 1024;
  const size_t i = rows_.size();
  Row row{};
  row.name = new ElidedLabel;
  row.name->setFont(codeFont());
  row.options = makeComboBox({}, "choice", [this, i] {
    edited_(choices_.at(i).options.at(static_cast<size_t>(rows_[i].options->currentIndex())).steps());
  });
  row.options->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  row.distance = makeSpinBox("distance", 1, farthest);
  row.distance->setFixedWidth(60);
  row.distance->setToolTip("How many iterations ahead");
  connect(row.distance, &QSpinBox::valueChanged, this, [this, i](int distance) {
    if (i < choices_.size() && choices_[i].with_distance) edited_(choices_[i].with_distance(distance));
  });
  QWidget* controls = makeRow({row.options, row.distance});
  controls->layout()->setSpacing(2);
  controls->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  row.widget = makeRow({row.name, controls});
  for (const int half : {0, 1}) static_cast<QBoxLayout*>(row.widget->layout())->setStretch(half, 1);
  layout()->addWidget(row.widget);
  rows_.push_back(row);
}

void ChoiceList::setChoices(std::vector<EditableChoice> choices) {
  choices_ = std::move(choices);
  while (rows_.size() < choices_.size()) addRow();
  for (size_t i = 0; i < rows_.size(); ++i) {
    const Row& row = rows_[i];
    const QSignalBlocker blocker(row.distance);
    row.widget->setVisible(i < choices_.size());
    if (i >= choices_.size()) continue;
    const EditableChoice& choice = choices_[i];
    row.name->setText(qt(choice.name));
    row.options->clear();
    for (const EditableChoice::Option& option : choice.options) row.options->addItem(qt(option.text));
    row.options->setCurrentIndex(static_cast<int>(choice.chosen));
    row.options->setAccessibleName(qt(choice.name));
    row.options->setToolTip(plainTip(qt(choice.help)));
    row.distance->setVisible(bool(choice.with_distance));
    row.distance->setValue(static_cast<int>(choice.distance));
  }
  setVisible(!choices_.empty());
}

}  // namespace tilesmith::ui
