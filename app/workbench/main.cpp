// tilesmith-workbench [MODEL] [--db FILE] [--start-at TENSOR]... [--stop-at TENSOR]...
#include <fmt/core.h>

#include <QApplication>
#include <QCommandLineParser>
#include <QFileInfo>
#include <clocale>
#include <cstdio>

#include "shell/main_window.h"

int main(int argc, char** argv) {
  // The arguments are read before a display is needed, so that --help works without one.
  QStringList arguments;
  for (int i = 0; i < argc; ++i) arguments << QFile::decodeName(argv[i]);
  if (arguments.contains("--help") || arguments.contains("-h")) {
    fmt::print(
        "Usage: tilesmith-workbench [MODEL] [--db FILE] [--start-at TENSOR]... [--stop-at TENSOR]...\n\n"
        "  MODEL      an ONNX file, a .workload file, a .json file of tasks, or a named workload\n"
        "  --db FILE  the store of trials; with no MODEL, its tasks are shown\n"
        "  --start-at TENSOR, --stop-at TENSOR\n"
        "             cut the graph, so that these tensors are its inputs and its outputs\n");
    return 0;
  }
  if (arguments.contains("--version")) {
    fmt::print("tilesmith-workbench {}\n", TILESMITH_VERSION);
    return 0;
  }

  const QApplication application(argc, argv);
  std::setlocale(LC_NUMERIC, "C");  // Qt has adopted the user's, whose decimal comma would reach the engine's files
  QApplication::setApplicationVersion(TILESMITH_VERSION);
  QCommandLineParser parser;
  parser.addOptions({{"db", "", "FILE"}, {"start-at", "", "TENSOR"}, {"stop-at", "", "TENSOR"}});
  if (!parser.parse(QApplication::arguments()) || parser.positionalArguments().size() > 1) {
    const QString fault = parser.errorText().isEmpty() ? "Give one MODEL at most." : parser.errorText();
    fmt::print(stderr, "tilesmith-workbench: {} See --help.\n", fault.toStdString());
    return 2;
  }

  tilesmith::ui::prepareApplication();
  tilesmith::ui::MainWindow window(parser.value("db"));
  window.show();
  if (!parser.positionalArguments().isEmpty()) {
    tilesmith::ui::OpenRequest request{parser.positionalArguments().front()};
    for (const QString& name : parser.values("start-at")) request.cut.start_at.push_back(name.toStdString());
    for (const QString& name : parser.values("stop-at")) request.cut.stop_at.push_back(name.toStdString());
    window.open(request);
  } else if (QFileInfo::exists(parser.value("db"))) {
    window.context().workspace.browseStore();
  }
  return QApplication::exec();
}
