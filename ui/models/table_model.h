// The model behind every table: columns are declared as data, and live rows arrive without a reset.
#pragma once

#include <QAbstractTableModel>
#include <functional>
#include <iterator>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "inspect/fact.h"
#include "inspect/timing.h"
#include "theme/theme.h"

namespace tilesmith::ui {

// A Share is a percentage with a bar.
enum class Unit { Count, Id, Percent, Time, Clock, Share, Decimal, Flop, Bytes };

// A column has one of `text`, `number`, `time` and `ratio`. Each function takes an item: a position in the unsorted,
// unfiltered list.
struct Column {
  QString title;
  std::function<QString(int item)> text;
  std::function<double(int item)> number;
  std::function<Time(int item)> time;
  std::function<std::optional<Ratio>(int item)> ratio;  // a speed-up
  Unit unit = Unit::Count;
  std::function<Tone(int item)> tone;
  QString help;
  int width = 0;       // in characters; 0 takes the room that is left
  bool names = false;  // a text that does not fit keeps the words that tell it from the other rows'
};

// Sorts and filters by itself, because a proxy that compares QVariants needs seconds for 100,000 rows.
class TableModel : public QAbstractTableModel {
 public:
  static constexpr int BarRole = Qt::UserRole;  // of a Unit::Share cell: its length, from 0 to 1

  using QAbstractTableModel::QAbstractTableModel;

  int rowCount(const QModelIndex& parent = {}) const override;
  int columnCount(const QModelIndex& parent = {}) const override;
  QVariant data(const QModelIndex& index, int role) const override;
  QVariant headerData(int section, Qt::Orientation orientation, int role) const override;
  void sort(int column, Qt::SortOrder order) override;

  const std::vector<Column>& columns() const { return columns_; }
  int itemAt(int row) const { return shown_.at(static_cast<size_t>(row)); }
  int rowOf(int item) const;  // -1 if it is filtered out
  void setFilter(std::function<bool(int item)> filter);
  // Whether any text cell holds each word of `words`.
  bool matches(int item, const QString& words) const;

  // The distinct texts of a column of names, or of enough rows of a long one.
  const std::vector<std::string>& names(int column) const;

  // The rows as shown. Numbers are bare, with their unit in the heading.
  QString csv() const;

  // Once, before a view shows the model.
  void setColumns(std::vector<Column> columns);

 protected:
  // `change` replaces the items, and returns how many there are.
  void replaceItems(const std::function<int()>& change);
  // The items that were there keep their identity, though their values may have changed, and more may follow them.
  void itemsGrew(int count);

 private:
  std::vector<int> admitted(int from, int to) const;
  std::vector<int> sorted(std::vector<int> items) const;
  void reorder();
  void measureBars();

  std::vector<Column> columns_;
  std::function<bool(int)> filter_;
  std::vector<int> shown_;
  int count_ = 0;
  int sortColumn_ = -1;
  Qt::SortOrder sortOrder_ = Qt::AscendingOrder;
  double longestBar_ = 0;
  mutable std::map<int, std::vector<std::string>> names_;  // by column, until the items change
};

template <typename Item>
class ListModel : public TableModel {
 public:
  using TableModel::TableModel;

  const std::vector<Item>& items() const { return items_; }
  const Item& item(int position) const { return items_[static_cast<size_t>(position)]; }

  void replace(std::vector<Item> items) {
    replaceItems([&] {
      items_ = std::move(items);
      return static_cast<int>(items_.size());
    });
  }
  void reserve(int count) { items_.reserve(static_cast<size_t>(count)); }
  void append(std::vector<Item> items) {
    items_.insert(items_.end(), std::make_move_iterator(items.begin()), std::make_move_iterator(items.end()));
    itemsGrew(static_cast<int>(items_.size()));
  }
  // `items` starts with newer values of the present ones. The selection and the scroll position stay.
  void update(std::vector<Item> items) {
    if (items.size() < items_.size()) return replace(std::move(items));
    items_ = std::move(items);
    itemsGrew(static_cast<int>(items_.size()));
  }

 private:
  std::vector<Item> items_;
};

// A name and its value, as in a list of details.
struct Detail {
  QString name;
  QString value;
  Tone tone = Tone::Plain;
};

std::vector<Detail> detailsOf(const std::vector<Fact>& facts);

class DetailModel : public ListModel<Detail> {
 public:
  DetailModel(QObject* parent, int nameWidth);
};

}  // namespace tilesmith::ui
