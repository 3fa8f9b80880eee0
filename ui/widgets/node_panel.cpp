#include "widgets/node_panel.h"

#include <QPainter>
#include <algorithm>
#include <utility>

#include "inspect/model_facts.h"
#include "theme/units.h"

namespace tilesmith::ui {

class Histogram : public QWidget {
 public:
  static constexpr int bins = 64;

  Histogram() {
    setObjectName("histogram");
    setFixedHeight(4 * fontMetrics().height() + 8);
  }

  void setSummary(ValueSummary summary) {
    summary_ = std::move(summary);
    update();
  }

 protected:
  void paintEvent(QPaintEvent*) override {
    if (summary_.histogram.empty()) return;
    QPainter painter(this);
    painter.setFont(scaledFont(0.92));
    const QRectF area = QRectF(rect()).adjusted(0, 2, 0, -painter.fontMetrics().height() - 2);
    const double step = area.width() / static_cast<double>(summary_.histogram.size());
    const auto most = static_cast<double>(std::ranges::max(summary_.histogram));
    double x = 0;
    for (const int64_t count : summary_.histogram) {
      // An outlier is what one looks for, so a single value shows.
      const double height = count == 0 ? 0 : std::max(2.0, area.height() * static_cast<double>(count) / most);
      painter.fillRect(QRectF(x, area.bottom() - height, std::max(1.0, step - 1), height), theme().accent);
      x += step;
    }
    painter.fillRect(QRectF(area.bottomLeft(), QSizeF(area.width(), 1)), theme().border);
    painter.setPen(theme().muted);
    painter.drawText(rect(), Qt::AlignBottom | Qt::AlignLeft, QString::number(summary_.low, 'g', 4));
    painter.drawText(rect(), Qt::AlignBottom | Qt::AlignRight, QString::number(summary_.high, 'g', 4));
  }

 private:
  ValueSummary summary_;
};

NodePanel::NodePanel()
    : title_(new ElidedLabel(QFont::Medium)),
      back_(makeToolButton("close", "Back to the model's properties", [this] { showModel(model_); })),
      facts_(new DetailModel(this, 11)),
      weightBox_(makeComboBox({}, "weights", [this] { showWeights(); })),
      histogram_(new Histogram),
      figures_(makeParagraph({}, Tone::Muted)),
      weightSheet_(makeColumn({weightBox_, histogram_, figures_})) {
  title_->setObjectName("nodeTitle");
  back_->setObjectName("showModel");
  figures_->setObjectName("weightFigures");
  for (QWidget* wide : std::initializer_list<QWidget*>{weightBox_, figures_})
    wide->setSizePolicy(QSizePolicy::Ignored, wide->sizePolicy().verticalPolicy());
  setRole(weightSheet_, "sheet");
  weightSheet_->layout()->setContentsMargins(8, 6, 8, 6);
  weightSheet_->layout()->setSpacing(4);
  auto* table = new TableView(facts_, "properties");
  table->setPlain();
  table->setWrapping();
  makeColumn({makeStrip({title_, back_}), table}, this);
  layout()->addWidget(weightSheet_);
}

void NodePanel::showModel(ModelPtr model) {
  model_ = std::move(model);
  title_->setText(qt(model_->name()));
  back_->hide();
  std::vector<Detail> details;
  for (const Fact& fact : model_->imported ? model_facts(*model_->imported) : std::vector<Fact>())
    details.push_back({qt(fact.name), qt(fact.value)});
  facts_->replace(std::move(details));
  offerWeights(-1);
}

void NodePanel::showNode(const QString& title, std::vector<Detail> details, int origin) {
  title_->setText(title);
  back_->show();
  facts_->replace(std::move(details));
  offerWeights(origin);
}

// The largest is shown first.
void NodePanel::offerWeights(int origin) {
  job_.cancel();
  weights_.clear();
  weightBox_->clear();
  if (origin >= 0)
    weights_ = weights_of(*model_->imported, model_->imported->graph.nodes.at(static_cast<size_t>(origin)));
  weightSheet_->setVisible(!weights_.empty());
  if (weights_.empty()) return;
  const ImportedModel& model = *model_->imported;
  for (const ValueId weight : weights_) weightBox_->addItem(qt(model.graph[weight].name).simplified());
  const auto size = [&](ValueId weight) { return model.flow[model.graph[weight].tensor].size().high(); };
  weightBox_->setCurrentIndex(static_cast<int>(std::ranges::max_element(weights_, {}, size) - weights_.begin()));
  showWeights();
}

void NodePanel::showWeights() {
  histogram_->setSummary({});
  figures_->setText("Reading…");
  job_.start([model = model_, weight = weights_.at(static_cast<size_t>(weightBox_->currentIndex()))](
                 const std::stop_token&) { return summarise_values(*model->imported, weight, Histogram::bins); },
             [this](ValueSummary summary) {
               QStringList lines;
               for (const Fact& fact : summary_facts(summary)) lines << qt(fact.name + ": " + fact.value);
               // Beside a histogram the first values say little.
               if (lines.size() > 1)
                 figures_->setToolTip(plainTip(lines.takeFirst()));
               else
                 figures_->setToolTip({});
               figures_->setText(lines.join('\n'));
               histogram_->setVisible(!figures_->toolTip().isEmpty() && summary.histogram.size() > 1);
               histogram_->setSummary(std::move(summary));
             },
             [this](const QString& cause) { figures_->setText(cause); });
}

}  // namespace tilesmith::ui
