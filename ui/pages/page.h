// What pages and docked panels have in common: they redraw only while they can be seen.
#pragma once

#include <QWidget>
#include <utility>

#include "bridge/context.h"

namespace tilesmith::ui {

class Page : public QWidget {
 protected:
  Page(Context& shared, const char* name) : context(shared), workspace(shared.workspace), focus(shared.focus) {
    setObjectName(name);
  }

  // Brings the page up to date. It is called only while a model or a store is open.
  virtual void refresh() = 0;

  // Refreshes once the present event has been handled, or else when the page is next shown.
  void invalidate() {
    if (!std::exchange(stale_, true)) QMetaObject::invokeMethod(this, [this] { catchUp(); }, Qt::QueuedConnection);
  }
  template <typename Sender, typename... Signals>
  void refreshOn(const Sender& sender, Signals... changes) {
    (connect(&sender, changes, this, &Page::invalidate), ...);
  }

  void showEvent(QShowEvent*) override { catchUp(); }

  Context& context;
  Workspace& workspace;
  Focus& focus;

 private:
  void catchUp() {
    if (isVisible() && workspace.isOpen() && std::exchange(stale_, false)) refresh();
    if (isVisible() && !workspace.isOpen()) stale_ = false;
  }

  bool stale_ = true;
};

}  // namespace tilesmith::ui
