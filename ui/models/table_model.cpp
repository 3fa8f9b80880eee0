#include "models/table_model.h"

#include <QStringList>
#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "theme/units.h"

namespace tilesmith::ui {
namespace {

QString numberText(double value, Unit unit) {
  switch (unit) {
    case Unit::Count: return countText(value);
    case Unit::Id: return std::isfinite(value) ? QString::number(qRound64(value)) : countText(value);
    case Unit::Time: return timeText(value);
    case Unit::Clock: return clockText(value);
    case Unit::Percent:
    case Unit::Share: return percentText(value);
    case Unit::Decimal: return decimalText(value);
    case Unit::Flop: return flopText(value);
    case Unit::Bytes: return bytesText(value);
  }
  return {};
}

QString cellText(const Column& column, int item) {
  if (column.time) return timeText(column.time(item));
  if (column.ratio) return ratioText(column.ratio(item));
  return column.number ? numberText(column.number(item), column.unit) : column.text(item);
}

QVariant cellTip(const Column& column, int item) {
  if (column.time) return plainTip(fullText(column.time(item)));
  if (column.ratio) return plainTip(fullText(column.ratio(item)));
  return column.text ? QVariant(plainTip(column.text(item))) : QVariant();
}

QString csvHeading(const Column& column) {
  if (column.unit == Unit::Time) return column.title + " (ms)";
  if (column.unit == Unit::Clock) return column.title + " (s)";
  if (column.unit == Unit::Bytes) return column.title + " (bytes)";
  return column.title;
}

QString csvText(QString text) {
  // A spreadsheet would run these as formulas.
  if (!text.isEmpty() && QStringView(u"=+-@\t\r").contains(text.front())) text.prepend('\'');
  return '"' + text.replace('"', "\"\"") + '"';
}

Qt::Alignment alignment(const Column& column) {
  return Qt::AlignVCenter | (column.number ? Qt::AlignRight : Qt::AlignLeft);
}

std::vector<double> numberKeys(const std::vector<int>& items, const Column& column, double sign) {
  std::vector<double> keys;
  keys.reserve(items.size());
  for (const int item : items) {
    const double value = column.number(item);
    keys.push_back(std::isnan(value) ? HUGE_VAL : sign * value);  // what is not known comes last, in either direction
  }
  return keys;
}

// Each text's rank. A long table has few distinct texts, so this spares most comparisons of them.
std::vector<double> textKeys(const std::vector<int>& items, const Column& column, double sign) {
  std::map<QString, double> ranks;
  std::vector<const double*> places;
  places.reserve(items.size());
  auto last = ranks.end();
  for (const int item : items) {
    const QString text = column.text(item);
    if (last == ranks.end() || last->first != text) last = ranks.try_emplace(text).first;
    places.push_back(&last->second);
  }
  double next = 0;
  for (auto& [text, rank] : ranks) rank = next += sign;
  std::vector<double> keys;
  keys.reserve(items.size());
  for (const double* place : places) keys.push_back(*place);
  return keys;
}

}  // namespace

// Times and ratios sort, and are saved, as their values.
void TableModel::setColumns(std::vector<Column> columns) {
  columns_ = std::move(columns);
  for (Column& column : columns_) {
    if (column.time) {
      column.number = [time = column.time](int item) { return known(time(item).ms); };
      column.unit = Unit::Time;
      column.help += (column.help.isEmpty() ? "" : "\n") + qt(kTimeLegend);
    } else if (column.ratio) {
      column.number = [ratio = column.ratio](int item) { return ratio(item) ? ratio(item)->value : unknown; };
      if (!column.tone) column.tone = [ratio = column.ratio](int item) { return toneOf(ratio(item)); };
    }
  }
}

int TableModel::rowCount(const QModelIndex& parent) const {
  return parent.isValid() ? 0 : static_cast<int>(shown_.size());
}

int TableModel::columnCount(const QModelIndex& parent) const {
  return parent.isValid() ? 0 : static_cast<int>(columns_.size());
}

QVariant TableModel::data(const QModelIndex& index, int role) const {
  if (!index.isValid()) return {};
  const Column& column = columns_[static_cast<size_t>(index.column())];
  const int item = itemAt(index.row());
  switch (role) {
    case Qt::DisplayRole: return cellText(column, item);
    case Qt::ToolTipRole: return cellTip(column, item);
    case Qt::TextAlignmentRole: return alignment(column).toInt();
    case Qt::ForegroundRole:
      if (column.number && std::isnan(column.number(item))) return theme().faint;
      return column.tone ? QVariant(theme().color(column.tone(item))) : QVariant();
    case BarRole:
      if (column.unit != Unit::Share || !(column.number(item) > 0)) return {};
      return column.number(item) / longestBar_;
    default: return {};
  }
}

QVariant TableModel::headerData(int section, Qt::Orientation orientation, int role) const {
  if (orientation != Qt::Horizontal || section < 0 || section >= columnCount()) return {};
  const Column& column = columns_[static_cast<size_t>(section)];
  switch (role) {
    case Qt::DisplayRole: return column.title;
    case Qt::ToolTipRole: return column.help;
    case Qt::TextAlignmentRole: return alignment(column).toInt();
    default: return {};
  }
}

void TableModel::sort(int column, Qt::SortOrder order) {
  if (column == sortColumn_ && order == sortOrder_) return;
  sortColumn_ = column < columnCount() ? column : -1;
  sortOrder_ = order;
  reorder();
}

int TableModel::rowOf(int item) const {
  const auto found = std::find(shown_.begin(), shown_.end(), item);
  return found == shown_.end() ? -1 : static_cast<int>(found - shown_.begin());
}

void TableModel::setFilter(std::function<bool(int)> filter) {
  filter_ = std::move(filter);
  replaceItems([this] { return count_; });
}

bool TableModel::matches(int item, const QString& words) const {
  if (words.isEmpty()) return true;
  QString all;
  for (const Column& column : columns_) {
    if (column.text) all += column.text(item) + ' ';
  }
  const QStringList wanted = words.simplified().split(' ');
  return std::all_of(wanted.begin(), wanted.end(),
                     [&](const QString& word) { return all.contains(word, Qt::CaseInsensitive); });
}

const std::vector<std::string>& TableModel::names(int column) const {
  constexpr int mostRows = 2000;
  const auto [known, isNew] = names_.try_emplace(column);
  if (!isNew) return known->second;
  std::set<QString> texts;
  for (int item = 0; item < count_; item += count_ / mostRows + 1)
    texts.insert(columns_[static_cast<size_t>(column)].text(item));
  for (const QString& text : texts) known->second.push_back(text.toStdString());
  return known->second;
}

QString TableModel::csv() const {
  QStringList cells;
  for (const Column& column : columns_) cells << csvText(csvHeading(column));
  QString result = cells.join(',') + "\r\n";
  for (int item : shown_) {
    cells.clear();
    for (const Column& column : columns_) {
      if (column.text) {
        cells << csvText(column.text(item));
      } else {
        const double value = column.number(item);
        cells << (std::isfinite(value) ? QString::number(value, 'g', 12) : QString());
      }
    }
    result += cells.join(',') + "\r\n";
  }
  return result;
}

void TableModel::replaceItems(const std::function<int()>& change) {
  beginResetModel();
  count_ = change();
  names_.clear();
  shown_ = sorted(admitted(0, count_));
  measureBars();
  endResetModel();
}

void TableModel::itemsGrew(int count) {
  Q_ASSERT(count >= count_);
  const std::vector<int> fresh = admitted(count_, count);
  count_ = count;
  names_.clear();
  if (!fresh.empty()) {
    beginInsertRows({}, rowCount(), rowCount() + static_cast<int>(fresh.size()) - 1);
    shown_.insert(shown_.end(), fresh.begin(), fresh.end());
    endInsertRows();
  }
  measureBars();
  reorder();
  if (!shown_.empty()) Q_EMIT dataChanged(index(0, 0), index(rowCount() - 1, columnCount() - 1));
}

std::vector<int> TableModel::admitted(int from, int to) const {
  std::vector<int> items;
  for (int item = from; item < to; ++item) {
    if (!filter_ || filter_(item)) items.push_back(item);
  }
  return items;
}

std::vector<int> TableModel::sorted(std::vector<int> items) const {
  if (sortColumn_ < 0) {
    if (!std::is_sorted(items.begin(), items.end())) std::sort(items.begin(), items.end());
    return items;
  }
  const Column& column = columns_[static_cast<size_t>(sortColumn_)];
  const double sign = sortOrder_ == Qt::DescendingOrder ? -1 : 1;
  // Items are read in the order in which they lie in memory, which is several times faster than the order on show.
  std::vector<int> places(static_cast<size_t>(count_), -1), ascending;
  for (size_t i = 0; i < items.size(); ++i) places[static_cast<size_t>(items[i])] = static_cast<int>(i);
  for (int item = 0; item < count_; ++item) {
    if (places[static_cast<size_t>(item)] >= 0) ascending.push_back(item);
  }
  const std::vector<double> keys =
      column.text ? textKeys(ascending, column, sign) : numberKeys(ascending, column, sign);
  struct Keyed {
    double key;
    int item;
  };
  std::vector<Keyed> keyed(items.size());
  for (size_t i = 0; i < items.size(); ++i)
    keyed[static_cast<size_t>(places[static_cast<size_t>(ascending[i])])] = {keys[i], ascending[i]};
  // When rows arrive, the earlier ones are in order already.
  const auto before = [](const Keyed& a, const Keyed& b) { return a.key < b.key; };
  const auto fresh = std::is_sorted_until(keyed.begin(), keyed.end(), before);
  std::stable_sort(fresh, keyed.end(), before);
  std::inplace_merge(keyed.begin(), fresh, keyed.end(), before);
  for (size_t i = 0; i < items.size(); ++i) items[i] = keyed[i].item;
  return items;
}

void TableModel::reorder() {
  std::vector<int> order = sorted(shown_);
  if (order == shown_) return;
  Q_EMIT layoutAboutToBeChanged({}, VerticalSortHint);
  std::vector<int> rows(static_cast<size_t>(count_));
  for (size_t row = 0; row < order.size(); ++row) rows[static_cast<size_t>(order[row])] = static_cast<int>(row);
  const QModelIndexList before = persistentIndexList();
  QModelIndexList after;
  for (const QModelIndex& old : before) after << index(rows[static_cast<size_t>(itemAt(old.row()))], old.column());
  shown_ = std::move(order);
  changePersistentIndexList(before, after);
  Q_EMIT layoutChanged({}, VerticalSortHint);
}

void TableModel::measureBars() {
  longestBar_ = 0;
  for (const Column& column : columns_) {
    if (column.unit != Unit::Share) continue;
    for (int item : shown_) longestBar_ = std::fmax(longestBar_, column.number(item));
  }
}

std::vector<Detail> detailsOf(const std::vector<Fact>& facts) {
  std::vector<Detail> details;
  for (const Fact& fact : facts) details.push_back({qt(fact.name), quantityText(fact.value)});
  return details;
}

DetailModel::DetailModel(QObject* parent, int nameWidth) : ListModel(parent) {
  setColumns({{.title = "Name",
               .text = [this](int i) { return item(i).name; },
               .tone = [](int) { return Tone::Muted; },
               .width = nameWidth},
              {.title = "Value",
               .text = [this](int i) { return item(i).value; },
               .tone = [this](int i) { return item(i).tone; }}});
}

}  // namespace tilesmith::ui
