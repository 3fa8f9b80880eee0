// A table whose cells can be copied, whose columns can be hidden, and which can be saved as CSV.
#pragma once

#include <QTableView>
#include <vector>

#include "models/table_model.h"

namespace tilesmith::ui {

// Actions added with addAction() head its context menu.
class TableView : public QTableView {
 public:
  TableView(TableModel* model, const char* name);

  void setEmptyText(const QString& text);
  // Makes a list of names and values: no headings, no sorting.
  void setPlain();
  // Lets a row grow to show all its text. Only for short tables.
  void setWrapping();
  void showColumnIf(int column, bool shown);

  std::vector<int> selectedItems() const;           // the current one first
  void selectItems(const std::vector<int>& items);  // likewise; those that are not shown are passed over
  // Called when the user, not selectItems, changes the selection.
  void onSelection(std::function<void()> action);

  QString selectionText() const;
  void askToSaveCsv();

 protected:
  void keyPressEvent(QKeyEvent* event) override;
  void contextMenuEvent(QContextMenuEvent* event) override;
  void paintEvent(QPaintEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;

 private:
  void chooseColumns(const QPoint& position);
  void shareFreeRoom();

  TableModel* table_;
  QString emptyText_;
  bool selecting_ = false;
};

}  // namespace tilesmith::ui
