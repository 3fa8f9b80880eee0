// What the window shows while nothing is open.
#pragma once

class QWidget;

namespace tilesmith::ui {

class MainWindow;

QWidget* makeStartPage(MainWindow& window);

}  // namespace tilesmith::ui
