// tilesmith-workbench [MODEL] [--db FILE]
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
        "Usage: tilesmith-workbench [MODEL] [--db FILE]\n\n"
        "  MODEL      an ONNX file, a .workload file, a .json file of tasks, or a named workload\n"
        "  --db FILE  the store of trials; with no MODEL, its tasks are shown\n");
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
  parser.addOption({"db", "", "FILE"});
  if (!parser.parse(QApplication::arguments()) || parser.positionalArguments().size() > 1) {
    const QString fault = parser.errorText().isEmpty() ? "Give one MODEL at most." : parser.errorText();
    fmt::print(stderr, "tilesmith-workbench: {} See --help.\n", fault.toStdString());
    return 2;
  }

  tilesmith::ui::prepareApplication();
  tilesmith::ui::MainWindow window(parser.value("db"));
  window.show();
  if (!parser.positionalArguments().isEmpty()) {
    window.open({parser.positionalArguments().front()});
  } else if (QFileInfo::exists(parser.value("db"))) {
    window.context().workspace.browseStore();
  }
  return QApplication::exec();
}
