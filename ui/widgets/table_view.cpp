#include "widgets/table_view.h"

#include <QApplication>
#include <QClipboard>
#include <QHeaderView>
#include <QKeyEvent>
#include <QMenu>
#include <QPainter>
#include <QScopedValueRollback>
#include <QStyledItemDelegate>
#include <algorithm>
#include <utility>

#include "inspect/short_name.h"
#include "theme/units.h"
#include "widgets/controls.h"

namespace tilesmith::ui {
namespace {

constexpr int cellPadding = 6, wrappedPadding = 2;
constexpr int leastFreeCharacters = 28;

// Draws plain text, after a bar where the cell is a share.
class CellDelegate : public QStyledItemDelegate {
 public:
  explicit CellDelegate(QTableView* view) : QStyledItemDelegate(view), view_(view) {}

  QSize sizeHint(const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    const QString text = index.data().toString();
    const QRect room(0, 0, view_->columnWidth(index.column()) - 2 * cellPadding, 0);
    return {option.fontMetrics.horizontalAdvance(text) + 2 * cellPadding + 2,
            option.fontMetrics.boundingRect(room, Qt::TextWordWrap, text).height() + 2 * wrappedPadding};
  }

  void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    const Theme& colors = theme();
    painter->save();
    if (option.state & QStyle::State_Selected) painter->fillRect(option.rect, colors.selection);
    const QRect room = option.rect.adjusted(cellPadding, 0, -cellPadding, 0);
    if (const QVariant bar = index.data(TableModel::BarRole); bar.isValid()) {
      const int length = std::max(0, room.width() - option.fontMetrics.horizontalAdvance("100.0% "));
      painter->setRenderHint(QPainter::Antialiasing);
      painter->setPen(Qt::NoPen);
      painter->setBrush(translucent(colors.accent, 0.75));
      painter->drawRoundedRect(QRectF(room.left(), room.center().y() - 3, std::max(1.5, length * bar.toDouble()), 8), 2,
                               2);
    }
    const QVariant color = index.data(Qt::ForegroundRole);
    painter->setPen(color.isValid() ? color.value<QColor>() : colors.text);
    const QString text = index.data().toString().replace('\n', ' ');
    const int alignment = index.data(Qt::TextAlignmentRole).toInt();
    if (view_->wordWrap()) {
      painter->drawText(room.adjusted(0, wrappedPadding, 0, 0),
                        (alignment & Qt::AlignHorizontal_Mask) | Qt::TextWordWrap, text);
    } else {
      painter->drawText(room, alignment, elided(text, index.column(), option.fontMetrics, room.width()));
    }
    painter->restore();
  }

 private:
  QString elided(QString text, int column, const QFontMetrics& metrics, int width) const {
    const auto& table = static_cast<const TableModel&>(*view_->model());
    if (table.columns()[static_cast<size_t>(column)].names && metrics.horizontalAdvance(text) > width) {
      const auto fits = [&](const std::string& shorter) { return metrics.horizontalAdvance(qt(shorter)) <= width; };
      text = qt(short_name(text.toStdString(), table.names(column), "…", fits));
    }
    return metrics.elidedText(text, Qt::ElideRight, width);
  }

  const QTableView* view_;
};

// Lines a heading up with its cells, and marks the sorted column above its text, where that takes no room.
class Header : public QHeaderView {
 public:
  explicit Header(QWidget* parent) : QHeaderView(Qt::Horizontal, parent) { setSectionsClickable(true); }

 protected:
  QSize sectionSizeFromContents(int section) const override {
    return {
        fontMetrics().horizontalAdvance(model()->headerData(section, Qt::Horizontal).toString()) + 2 * cellPadding + 2,
        fontMetrics().height() + 9};
  }

  void paintSection(QPainter* painter, const QRect& area, int section) const override {
    const bool sorted = isSortIndicatorShown() && sortIndicatorSection() == section;
    const QRect room = area.adjusted(cellPadding, 2, -cellPadding, 0);
    const QString title = model()->headerData(section, Qt::Horizontal).toString();
    QRect text;
    painter->setPen(sorted ? theme().text : theme().muted);
    painter->drawText(room, model()->headerData(section, Qt::Horizontal, Qt::TextAlignmentRole).toInt(),
                      fontMetrics().elidedText(title, Qt::ElideRight, room.width()), &text);
    if (!sorted) return;
    const double x = text.center().x(), y = area.top() + 4,
                 rise = sortIndicatorOrder() == Qt::AscendingOrder ? 1.5 : -1.5;
    painter->setRenderHint(QPainter::Antialiasing);
    painter->setPen(QPen(theme().accent, 1.3));
    painter->drawPolyline(QPolygonF({{x - 3, y + rise}, {x, y - rise}, {x + 3, y + rise}}));
  }
};

}  // namespace

TableView::TableView(TableModel* model, const char* name) : table_(model) {
  setObjectName(name);
  setHorizontalHeader(new Header(this));
  setModel(model);
  setItemDelegate(new CellDelegate(this));
  setSelectionBehavior(SelectRows);
  setShowGrid(false);
  setWordWrap(false);
  setTabKeyNavigation(false);
  setHorizontalScrollMode(ScrollPerPixel);
  verticalHeader()->hide();
  verticalHeader()->setSectionResizeMode(QHeaderView::Fixed);
  verticalHeader()->setMinimumSectionSize(1);
  verticalHeader()->setDefaultSectionSize(fontMetrics().height() + 5);

  QHeaderView* header = horizontalHeader();
  header->setHighlightSections(false);
  header->setSectionsMovable(true);
  header->setSortIndicator(-1, Qt::AscendingOrder);
  header->setContextMenuPolicy(Qt::CustomContextMenu);
  connect(header, &QWidget::customContextMenuRequested, this, &TableView::chooseColumns);
  setSortingEnabled(true);
  int section = 0;
  for (const Column& column : model->columns()) {
    const int cells = column.width * fontMetrics().horizontalAdvance('0') + 2 * cellPadding + 2;
    setColumnWidth(section, std::max(cells, header->sectionSizeHint(section)));
    ++section;
  }
}

void TableView::setEmptyText(const QString& text) {
  emptyText_ = text;
  viewport()->update();
}

void TableView::setPlain() {
  horizontalHeader()->hide();
  setSortingEnabled(false);
  verticalHeader()->setDefaultSectionSize(fontMetrics().height() + 2);
}

void TableView::setWrapping() {
  setWordWrap(true);
  setVerticalScrollMode(ScrollPerPixel);
  verticalHeader()->setSectionResizeMode(QHeaderView::ResizeToContents);
  connect(horizontalHeader(), &QHeaderView::sectionResized, this, &QTableView::resizeRowsToContents);
}

void TableView::showColumnIf(int column, bool shown) {
  setColumnHidden(column, !shown);
  shareFreeRoom();
}

std::vector<int> TableView::selectedItems() const {
  std::vector<int> items;
  for (const QItemSelectionRange& range : selectionModel()->selection()) {
    for (int row = range.top(); row <= range.bottom(); ++row) {
      items.push_back(table_->itemAt(row));
      if (row == currentIndex().row()) std::swap(items.front(), items.back());
    }
  }
  // After a sort, Qt holds a range for each cell.
  if (items.empty()) return items;
  std::sort(items.begin() + 1, items.end());
  items.erase(std::remove(items.begin() + 1, std::unique(items.begin() + 1, items.end()), items.front()), items.end());
  return items;
}

void TableView::selectItems(const std::vector<int>& items) {
  if (selecting_ || items == selectedItems()) return;
  const QScopedValueRollback guard(selecting_, true);
  selectionModel()->clear();
  for (auto item = items.rbegin(); item != items.rend(); ++item) {
    const int row = table_->rowOf(*item);
    if (row < 0) continue;
    selectionModel()->setCurrentIndex(table_->index(row, std::max(0, columnAt(0))),
                                      QItemSelectionModel::Select | QItemSelectionModel::Rows);
  }
}

void TableView::onSelection(std::function<void()> action) {
  // Queued, because Qt moves the current row after it has changed the selection. Until then selectItems gives way.
  connect(selectionModel(), &QItemSelectionModel::selectionChanged, this, [this, action = std::move(action)] {
    if (std::exchange(selecting_, true)) return;
    const auto deliver = [this, action] {
      selecting_ = false;
      action();
    };
    QMetaObject::invokeMethod(this, deliver, Qt::QueuedConnection);
  });
}

QString TableView::selectionText() const {
  QStringList lines;
  for (int row = 0; row < table_->rowCount(); ++row) {
    if (!selectionModel()->isSelected(table_->index(row, 0))) continue;
    QStringList cells;
    for (int position = 0; position < table_->columnCount(); ++position) {
      const int column = horizontalHeader()->logicalIndex(position);
      if (!isColumnHidden(column)) cells << table_->index(row, column).data().toString().simplified();
    }
    lines << cells.join('\t');
  }
  return lines.join('\n');
}

void TableView::askToSaveCsv() {
  askToSave(this, "Save the table", "CSV (*.csv)",
            [this](const QString& path) { return saveText(path, table_->csv()); });
}

void TableView::keyPressEvent(QKeyEvent* event) {
  if (!event->matches(QKeySequence::Copy)) return QTableView::keyPressEvent(event);
  QApplication::clipboard()->setText(selectionText());
}

void TableView::contextMenuEvent(QContextMenuEvent* event) {
  auto* menu = new QMenu(this);
  menu->setAttribute(Qt::WA_DeleteOnClose);
  menu->addActions(actions());
  menu->addSeparator();
  if (const QModelIndex cell = indexAt(event->pos()); cell.isValid()) {
    menu->addAction("Copy cell", [text = cell.data().toString()] { QApplication::clipboard()->setText(text); });
    menu->addAction("Copy rows\tCtrl+C", [this] { QApplication::clipboard()->setText(selectionText()); });
  }
  menu->addAction("Save as CSV…", [this] { askToSaveCsv(); });
  menu->popup(event->globalPos());
}

void TableView::paintEvent(QPaintEvent* event) {
  QTableView::paintEvent(event);
  if (table_->rowCount() > 0) return;
  QPainter painter(viewport());
  painter.setPen(theme().muted);
  painter.drawText(viewport()->rect().adjusted(16, 0, -16, 0), Qt::AlignCenter | Qt::TextWordWrap, emptyText_);
}

void TableView::resizeEvent(QResizeEvent* event) {
  QTableView::resizeEvent(event);
  if (event->size().width() != event->oldSize().width()) shareFreeRoom();
}

void TableView::chooseColumns(const QPoint& position) {
  auto* menu = new QMenu(this);
  menu->setAttribute(Qt::WA_DeleteOnClose);
  for (int column = 1; column < table_->columnCount(); ++column) {
    QAction* action = menu->addAction(table_->headerData(column, Qt::Horizontal, Qt::DisplayRole).toString());
    action->setCheckable(true);
    action->setChecked(!isColumnHidden(column));
    connect(action, &QAction::toggled, this, [this, column](bool shown) { showColumnIf(column, shown); });
  }
  menu->popup(horizontalHeader()->mapToGlobal(position));
}

// If the columns do not all fit, the view's edge falls between two of them.
void TableView::shareFreeRoom() {
  const QHeaderView* header = horizontalHeader();
  const auto sharers = static_cast<int>(std::ranges::count(table_->columns(), 0, &Column::width));
  const int least = header->isHidden() ? 0
                                       : std::min(leastFreeCharacters * fontMetrics().horizontalAdvance('0'),
                                                  viewport()->width() / (sharers + 1));
  std::vector<int> free;
  int room = viewport()->width();
  bool full = false;
  for (int position = 0; position < header->count(); ++position) {
    const int column = header->logicalIndex(position);
    if (isColumnHidden(column)) continue;
    const bool isFree = table_->columns()[static_cast<size_t>(column)].width == 0;
    const int width = isFree ? least : columnWidth(column);
    full = full || width > room;
    if (!full) room -= width;
    if (isFree && full) setColumnWidth(column, least);
    if (isFree && !full) free.push_back(column);
  }
  for (int column : free) setColumnWidth(column, least + room / static_cast<int>(free.size()));
}

}  // namespace tilesmith::ui
