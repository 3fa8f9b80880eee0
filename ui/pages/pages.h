// Every page and panel. They know one another only through the Context.
#pragma once

class QDockWidget;
class QWidget;

namespace tilesmith::ui {

class Context;

QWidget* makeModelPage(Context& context);
QWidget* makeDagPage(Context& context);
QWidget* makeTuningPage(Context& context);
QWidget* makeSchedulePage(Context& context);
QWidget* makeComparePage(Context& context);
QWidget* makeProfilePage(Context& context);
QWidget* makeExplainPage(Context& context);
QWidget* makeTimelinePage(Context& context);
QWidget* makeSizesPage(Context& context);
QWidget* makeCheckPage(Context& context);
QWidget* makeExportPage(Context& context);
QWidget* makeRecordsPage(Context& context);

QDockWidget* makeTaskDock(Context& context);
QDockWidget* makeTrialDock(Context& context);
QDockWidget* makeDetailDock(Context& context);

}  // namespace tilesmith::ui
