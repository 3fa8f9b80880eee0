// Opening models, workloads and stores, and the graphs and tables that show them.
#include <QApplication>
#include <QClipboard>
#include <QDropEvent>
#include <QImage>
#include <QMimeData>
#include <QTest>
#include <QTextBrowser>
#include <QXmlStreamReader>
#include <algorithm>

#include "support/text_model.h"
#include "ui/fixture.h"
#include "widgets/graph_view.h"

namespace tilesmith::ui {
namespace {

using ::testing::AllOf;
using ::testing::Not;

class Opening : public Workbench {
 protected:
  GraphView& graph() { return *get<GraphView>("graph"); }
  qsizetype boxes(const std::function<bool(const BoxLook&)>& test) {
    return std::ranges::count_if(graph().looks(), test);
  }

  const GraphBox& box(const std::function<bool(const GraphBox&)>& test) {
    const auto& all = graph().graph().layout.boxes;
    const auto found = std::ranges::find_if(all, test);
    if (found == all.end()) throw std::runtime_error("there is no such box");
    return *found;
  }
  QPoint placeOf(const GraphBox& wanted) {
    graph().showNode(wanted.nodes.first);
    return graph().positionOf(wanted.area.center()).toPoint();
  }
};

TEST_F(Opening, ADroppedModelListsItsTasksAndBecomesRecent) {
  EXPECT_FALSE(all("startPage").isEmpty());
  QMimeData data;
  data.setUrls({QUrl::fromLocalFile(smallModel())});
  QDragEnterEvent enter({50, 200}, Qt::CopyAction, &data, Qt::LeftButton, {});
  QDropEvent drop({50, 200}, Qt::CopyAction, &data, Qt::LeftButton, {});
  QApplication::sendEvent(&window(), &enter);
  QApplication::sendEvent(&window(), &drop);
  waitUntil("the tasks", [&] { return rows("tasks") == 3; });
  EXPECT_EQ(window().windowTitle(), "small net - Tilesmith");
  EXPECT_THAT(cell("tasks", 0, "Name"), Holds("3x3"));
  EXPECT_EQ(cell("tasks", 0, "Weight"), "2");
  EXPECT_EQ(cell("tasks", 0, "State"), "default");
  EXPECT_EQ(recentModels(), QStringList{path("small net.onnx")});

  type("taskFilter", "3X3 conv");
  EXPECT_EQ(rows("tasks"), 1);
  QTest::keySequence(get("tasks"), QKeySequence::Copy);
  EXPECT_THAT(QApplication::clipboard()->text(), AllOf(Holds("3x3"), Holds("\t2\t")));
}

TEST_F(Opening, ANodeSelectsItsTaskAndATaskLightsItsNodes) {
  open(smallModel());
  clickRow("tasks", 0);
  EXPECT_EQ(boxes([](const BoxLook& look) { return look.lit; }), 4);  // Conv and Relu, twice

  QTest::mouseClick(&graph(), Qt::LeftButton, {},
                    placeOf(box([](const GraphBox& each) { return each.title == "Conv"; })));
  spin(0);
  EXPECT_EQ(boxes([](const BoxLook& look) { return look.lit; }), 1);
  EXPECT_THAT(get<TableView>("tasks")->selectionText(), Holds("1x1"));
  EXPECT_THAT(cells("properties"), Holds("16x16x1x1"));
  waitUntil("the weights", [&] { return text("weightFigures").contains("Zeros: 0 of 256"); });
  click("showModel");
  EXPECT_THAT(cells("properties"), AllOf(Holds("ai.onnx 17"), Holds("4 Conv, 2 Relu")));

  press("Ctrl+2");
  waitUntil("the formulas", [&] { return text("formulas").contains("sum("); });
  EXPECT_GE(graph().graph().layout.boxes.size(), 4U);
}

TEST_F(Opening, ABadFileNamesTheCauseAndLeavesTheModelOpen) {
  open(smallModel());
  write_file(toPath(path("page.onnx")), "<!DOCTYPE html><html>Sign in</html>");
  trigger("open");
  answerFileDialog(path("page.onnx"));
  EXPECT_THAT(text("noticeCause"), AllOf(Holds("page.onnx"), Holds("HTML")));
  EXPECT_EQ(rows("tasks"), 3);
  EXPECT_TRUE(context().canTune());
}

TEST_F(Opening, AFileThatIsNoStoreIsRefusedAndLeftAlone) {
  const QString notes = path("notes.db");
  write_file(toPath(notes), std::string(5000, 'x'));
  window().openStore(notes);
  EXPECT_THAT(text("noticeCause"), Holds("notes.db"));
  EXPECT_EQ(contentOf(notes), QString(5000, 'x'));
  click("close");
  open(smallModel());
  EXPECT_EQ(rows("tasks"), 3);
}

TEST_F(Opening, SymbolicSizesAreAskedForOnce) {
  const QString model = smallModel(-1);
  open(model);
  get<QSpinBox>("dim")->setValue(3);
  click("accept");
  waitUntil("the tasks", [&] { return rows("tasks") == 3; });
  EXPECT_THAT(cell("tasks", 0, "Shapes"), Holds("3x16x12x12"));

  restart();
  open(model);
  EXPECT_TRUE(all("sizesDialog").isEmpty());
  EXPECT_THAT(cell("tasks", 0, "Shapes"), Holds("3x16x12x12"));

  trigger("sizes");
  type("shape", "2 by 16");
  click("accept");
  EXPECT_THAT(text("fault"), Holds("1x3x224x224"));
  type("shape", "5, 16, 12, 12");
  click("accept");
  waitUntil("the new shape", [&] { return cells("tasks").contains("5x16x12x12"); });
}

TEST_F(Opening, UnsupportedNodesAreMarkedAndTheRestCanBeTuned) {
  testing::ModelBuilder model;
  const std::string product = model.node("MatMul", {model.input("x", {8, 16}), model.weights({16, 16})});
  model.output(model.node("MaxRoiPool", {product}));
  open(save(model, "partial.onnx"));
  EXPECT_THAT(cells("problems"), Holds("MaxRoiPool"));
  EXPECT_EQ(boxes([](const BoxLook& look) { return look.unsupported; }), 1);
  tune(3);
  EXPECT_GE(records().count_trials(), 3);
  press("Ctrl+E");
  EXPECT_TRUE(all("runExport").isEmpty());

  press("Ctrl+1");
  click("offeredCut");
  EXPECT_EQ(text("cut"), "Cut to " + qt(product));
  press("Ctrl+E");
  click("copy");
  EXPECT_THAT(QApplication::clipboard()->text(), Holds("--stop-at " + qt(product)));
}

TEST_F(Opening, ANodesMenuCutsTheGraph) {
  open(smallModel());
  const auto cutAt = [&](const QString& title, const QString& action, size_t boxCount) {
    const QPoint place = placeOf(box([&](const GraphBox& each) { return each.title == title; }));
    QContextMenuEvent event(QContextMenuEvent::Mouse, place, graph().mapToGlobal(place));
    QApplication::sendEvent(&graph(), &event);
    QWidget* menu = QApplication::activePopupWidget();
    menu->findChild<QAction*>(action)->trigger();
    menu->close();
    waitUntil("the cut", [&] { return graph().graph().layout.boxes.size() == boxCount; });
  };
  cutAt("Relu", "startAt", 6);
  cutAt("Conv", "startAfter", 4);  // which makes the first start idle
  cutAt("Relu", "stopAfter", 3);
  EXPECT_EQ(window().windowTitle(), "small net (cut) - Tilesmith");
  click("uncut");
  waitUntil("the whole", [&] { return graph().graph().layout.boxes.size() == 8; });
}

TEST_F(Opening, SizesAreProposedAndAScalarIsTyped) {
  testing::ModelBuilder model;
  const std::string head =
      model.node("Slice", {model.input("x", {1, 3, -1, -1}), model.constant(testing::integers({0})),
                           model.input("end", {1}, DType::Int64), model.constant(testing::integers({2}))});
  model.output(model.node("Conv", {head, model.weights({8, 3, 1, 1})}));
  const Bytes bytes = model.bytes();
  write_file(toPath(path("sized.onnx")),
             QByteArray(as_text(bytes).data(), std::ssize(bytes)).replace("batch", "width").toStdString());
  open(path("sized.onnx"));
  EXPECT_EQ(get<QSpinBox>("dim")->value(), 224);
  qobject_cast<QLineEdit*>(all("inputFile").at(1))->setText("5");
  click("accept");
  waitUntil("the tasks", [&] { return cells("tasks").contains("5x224"); });
}

TEST_F(Opening, NoLabelCoversAnotherWhereManyWiresMeet) {
  testing::ModelBuilder model;
  std::vector<std::string> features{model.input("x", {1, 8, 100, 100})};
  for (int layer = 0; layer < 6; ++layer)
    features.push_back(model.node("Relu", {model.node("Concat", features, {{"axis", int64_t{1}}})}));
  model.output(features.back());
  open(save(model, "dense.onnx"));
  std::vector<QRectF> areas;
  for (const GraphBox& each : graph().graph().layout.boxes) areas.push_back(each.area);
  for (const GraphWire& wire : graph().graph().layout.wires) {
    EXPECT_EQ(wire.labelArea.isEmpty(), wire.label.isEmpty());
    for (const QRectF& other : areas) EXPECT_FALSE(other.intersects(wire.labelArea)) << wire.label.toStdString();
    areas.push_back(wire.labelArea);
  }
}

TEST_F(Opening, NamesStayTextInTheGraphAndItsFiles) {
  const std::string name = R"(<b>x"]; 1 -> 0; //\ & é</b>)";
  testing::ModelBuilder model;
  model.output(model.node("MatMul", {model.input(name, {8, 16}), model.weights({16, 16})}));
  open(save(model, "names.onnx"));
  EXPECT_EQ(graph().graph().layout.wires.size(), 2U);
  EXPECT_NO_THROW(box([&](const GraphBox& each) { return each.title == qt(name); }));

  ASSERT_TRUE(graph().save(path("graph.svg")));
  QXmlStreamReader svg(contentOf(path("graph.svg")));
  QString texts;
  while (!svg.atEnd()) texts += svg.readNext() == QXmlStreamReader::Characters ? svg.text().toString() : QString();
  EXPECT_FALSE(svg.hasError());
  EXPECT_THAT(texts, Holds(qt(name)));
  ASSERT_TRUE(graph().save(path("graph.png")));
  EXPECT_FALSE(QImage(path("graph.png")).isNull());
}

TEST_F(Opening, ALargeGraphCollapsesAndSearchOpensIt) {
  testing::ModelBuilder model;
  const std::string shared = model.input("x", {4});
  std::string value = shared;
  for (int i = 0; i < 900; ++i) value = i == 700 ? model.node("Tanh", {value}) : model.node("Add", {value, shared});
  model.output(value);
  open(save(model, "long.onnx"));
  const auto count = [&](GraphBox::Kind kind) {
    return std::ranges::count(graph().graph().layout.boxes, kind, &GraphBox::kind);
  };
  EXPECT_LT(graph().graph().layout.boxes.size(), 200U);
  EXPECT_GT(count(GraphBox::Kind::Stub), 0);
  const auto groups = count(GraphBox::Kind::Group);

  get("Model")->findChild<QLineEdit*>("search")->setText("tanh");
  const GraphBox& found = box([](const GraphBox& each) { return each.title == "Tanh"; });
  EXPECT_TRUE(QRectF(graph().rect()).contains(graph().positionOf(found.area.center())));
  EXPECT_EQ(count(GraphBox::Kind::Group), groups - 1);
}

TEST_F(Opening, ALoopIsAGroupWithItsTripsAndTimeThatOpens) {
  write_file(toPath(path("loop.onnx")), testing::text_model(R"((float[32, 32] x) => (float[32, 32] y) <int64 n = {12}> {
    y = Loop(n, none, x) <body = step(int64 i, bool on, float[32, 32] v) => (bool more, float[32, 32] next) {
      more = Identity(on)
      product = MatMul(v, x)
      next = Tanh(product) }> })"));
  open(path("loop.onnx"));
  tune(3);
  press("Ctrl+1");
  const GraphBox& group = box([](const GraphBox& each) { return each.kind == GraphBox::Kind::Group; });
  EXPECT_EQ(group.title, "Loop, 12 trips");
  EXPECT_EQ(boxes([](const BoxLook& look) { return look.ms > 0; }), 1);
  QTest::mouseDClick(&graph(), Qt::LeftButton, {}, placeOf(group));
  waitUntil("the body",
            [&] { return std::ranges::count(graph().graph().layout.boxes, "MatMul", &GraphBox::title) > 0; });
}

TEST_F(Opening, TheWorkloadEditorPointsAtFaultsAndOpensTheText) {
  press("Ctrl+N");
  type("workloadText", "input A[8, 4]\nC[i] = sum(k) Z[i, k]");
  EXPECT_THAT(text("fault"), AllOf(Holds("Line 2, column 15"), Holds("Z")));
  click("accept");
  type("workloadText", "input A[8, 4]\nC[i] = sum(k) A[i, k]");
  click("accept");
  waitUntil("the task", [&] { return rows("tasks") == 1; });
  EXPECT_EQ(cell("tasks", 0, "Shapes"), "8x4 -> 8");
}

TEST_F(Opening, ModelsThatAreTunedTogetherSumTheirWeights) {
  const QString model = smallModel();
  open(model);
  const QString alone = text("defaultTime");
  QFile::copy(model, path("twin.onnx"));
  trigger("addModel");
  answerFileDialog(path("twin.onnx"));
  waitUntil("the sum", [&] { return cell("tasks", 0, "Weight") == "4"; });
  EXPECT_EQ(get<QComboBox>("models")->count(), 2);
  EXPECT_EQ(text("defaultTime"), alone);  // of the chosen model, and not of both
}

TEST_F(Opening, TheSampleAndTheManualAreBuiltIn) {
  trigger("sample");
  waitUntil("the tasks", [&] { return rows("tasks") > 0; });
  press("F1");
  EXPECT_THAT(get<QTextBrowser>("manualText")->toPlainText(), AllOf(Holds("F5"), Not(Holds("## "))));
}

TEST_F(Opening, LayoutThemeAndOptionsAreRemembered) {
  open(smallModel());
  get("TrialsDock")->close();
  type("budget", "1.5 min\n");
  press("Ctrl+D");
  restart();
  applyTheme(Appearance::Light);
  prepareApplication();
  open(smallModel());
  EXPECT_TRUE(all("TrialsDock").isEmpty());
  EXPECT_EQ(appearance(), Appearance::Dark);
  EXPECT_EQ(context().preferences().tuning.seconds, 90);
  trigger("resetLayout");
  EXPECT_FALSE(all("TrialsDock").isEmpty());
  press("Ctrl+D");
}

}  // namespace
}  // namespace tilesmith::ui
