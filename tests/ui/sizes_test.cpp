// Ranges and state in the window.
#include <QApplication>
#include <QClipboard>
#include <map>

#include "session/sized_models.h"
#include "ui/fixture.h"
#include "widgets/plot.h"

namespace tilesmith::ui {
namespace {

class Sizes : public Workbench {
 protected:
  QString write(const QString& name, const Bytes& content) {
    write_file(toPath(path(name)), content);
    return path(name);
  }
  QSpinBox* box(const QString& name, int row) { return qobject_cast<QSpinBox*>(all(name).at(row)); }
  void accept() {
    click("accept");
    waitUntil("the ranges", [&] { return context().workspace.model()->varies() && rows("tasks") > 0; });
  }
  QString exportCommand() {
    press("Ctrl+E");
    click("copy");
    return QApplication::clipboard()->text();
  }
};

TEST_F(Sizes, ACacheIsProposedAsStateAndIsRemembered) {
  const QString model = write("cache.onnx", testing::cache_model());
  open(model);
  EXPECT_EQ(text("state"), "present.*=past.*");
  EXPECT_EQ(box("dimHigh", 0)->value(), 512);
  type("state", "present.*=past.0");
  click("accept");
  EXPECT_THAT(text("fault"), Holds("one * on each side"));
  type("state", "present.*=past.*");
  box("dimHigh", 0)->setValue(4);
  accept();
  const QString command = exportCommand();
  EXPECT_THAT(command,
              ::testing::AllOf(Holds("length=1..4"), Holds("past=0..2048"), Holds("--state 'present.*=past.*'")));

  restart();
  open(model);
  EXPECT_TRUE(all("sizesDialog").isEmpty());
  EXPECT_EQ(exportCommand(), command);
}

TEST_F(Sizes, LatencyIsPlottedAgainstThemAndEveryPageSaysWhereItsFiguresAre) {
  open(write("encoder.onnx", testing::encoder_model()));
  EXPECT_EQ(box("dimHigh", 1)->value(), 0);
  get<QCheckBox>("varySizes")->click();
  EXPECT_EQ(box("dimHigh", 0)->value(), 8);
  box("dimHigh", 0)->setValue(0);
  auto* typical = qobject_cast<QLineEdit*>(all("typical").at(1));
  typical->setText("1, 20, 600");
  click("accept");
  EXPECT_THAT(text("fault"), Holds("must lie in its range"));
  typical->setText("1, 20, 400");
  accept();
  EXPECT_THAT(text("figureSizes"), Holds("length=20"));

  tune(8);
  window().showPage("Sizes");
  waitUntil("the latencies", [&] { return rows("latencies") == 3; });
  std::map<QString, QList<double>> places;
  for (const Series& series : get<Plot>("latencyBySize")->content().series) places[series.name] = series.x;
  EXPECT_EQ(places["Tilesmith"], (QList<double>{1, 20, 400}));
  EXPECT_TRUE(places["Regime 1"].contains(1));
  EXPECT_FALSE(places["Regime 1"].contains(400));

  clickRow("latencies", 2);
  click("takeFigures");
  waitUntil("the other size", [&] { return text("figureSizes").contains("length=400") && rows("latencies") == 3; });
  EXPECT_EQ(text("measuredTime"), cell("latencies", 2, "Latency"));
  for (const QString& page : window().pageTitles()) {
    window().showPage(page);
    spin(20);
  }
  window().showPage("Check");
  click("runCheck");
  waitUntil("the verdict", [&] { return text("checkVerdict").startsWith("Passed"); });
  EXPECT_THAT(text("checkVerdict"), Holds("length=400"));
}

TEST_F(Sizes, AnExportSaysWhichAreRefused) {
  open(write("pairs.onnx", testing::pairs_model()));
  get<QSpinBox>("dim")->setValue(2);
  get<QSpinBox>("dimHigh")->setValue(8);
  click("accept");
  waitUntil("the range", [&] { return context().workspace.model()->varies(); });
  press("Ctrl+E");
  type("exportFolder", path("out"));
  click("runExport");
  EXPECT_THAT(text("refusedSizes"), Holds("pair up"));
}

}  // namespace
}  // namespace tilesmith::ui
