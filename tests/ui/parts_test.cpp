// The table model, background jobs and the reading of what users type.
#include <QSemaphore>
#include <QThread>
#include <algorithm>
#include <random>

#include "pages/export_command.h"
#include "shell/commands.h"
#include "ui/fixture.h"

namespace tilesmith::ui {
namespace {

using ::testing::ElementsAre;

struct Entry {
  QString name;
  double ms = 0;
};

class Table : public ::testing::Test {
 protected:
  Table() {
    startApplication();
    model.setColumns({{.title = "Name", .text = [this](int i) { return model.item(i).name; }},
                      {.title = "Time", .number = [this](int i) { return model.item(i).ms; }, .unit = Unit::Time}});
    new QAbstractItemModelTester(&model, QAbstractItemModelTester::FailureReportingMode::Fatal, &model);
  }

  QString names() const {
    QString all;
    for (int row = 0; row < model.rowCount(); ++row) all += model.index(row, 0).data().toString();
    return all;
  }

  ListModel<Entry> model;
};

TEST_F(Table, UnknownTimesSortLastInBothDirections) {
  model.replace({{"a", 2}, {"b", unknown}, {"c", 0.5}, {"d", 10}});
  model.sort(1, Qt::AscendingOrder);
  EXPECT_EQ(names(), "cadb");
  model.sort(1, Qt::DescendingOrder);
  EXPECT_EQ(names(), "dacb");
  EXPECT_EQ(model.index(2, 1).data(), "500 µs");
}

TEST_F(Table, LiveRowsStaySortedAndKeepTheSelection) {
  std::mt19937 random(7);
  std::vector<Entry> entries{{"first", 50}};
  model.replace(entries);
  model.setFilter([](int item) { return item % 5 != 4; });
  model.sort(1, Qt::AscendingOrder);
  const QPersistentModelIndex selected = model.index(0, 0);
  for (int round = 0; round < 40; ++round) {
    entries[random() % entries.size()].ms = static_cast<double>(random() % 100);
    for (size_t i = random() % 3; i > 0; --i) entries.push_back({"later", static_cast<double>(random() % 100)});
    model.update(entries);
    std::vector<double> times;
    for (int row = 0; row < model.rowCount(); ++row) times.push_back(model.item(model.itemAt(row)).ms);
    ASSERT_TRUE(std::ranges::is_sorted(times));
    ASSERT_EQ(times.size(), entries.size() - entries.size() / 5);
    ASSERT_EQ(selected.data(), "first");
  }
}

TEST_F(Table, NamesStayTextInCsvAndTooltips) {
  model.replace({{"=SUM(A1)", 0.25}, {"a \"b\",\n<i>c", unknown}});
  EXPECT_EQ(model.csv(), "\"Name\",\"Time (ms)\"\r\n\"'=SUM(A1)\",0.25\r\n\"a \"\"b\"\",\n<i>c\",\r\n");
  EXPECT_THAT(model.index(1, 0).data(Qt::ToolTipRole).toString(), Holds("&lt;i&gt;c"));
}

TEST(Job, AStaleResultIsDroppedAndAFailureIsDelivered) {
  startApplication();
  std::vector<QString> delivered;
  const auto keep = [&](const QString& value) { delivered.push_back(value); };
  QSemaphore begun;
  Job job;
  job.start(
      [&](const std::stop_token& stop) {
        begun.release();
        while (!stop.stop_requested()) QThread::msleep(1);
        return QString("stale");
      },
      keep, keep);
  begun.acquire();
  job.start([](const std::stop_token&) { return QString("fresh"); }, keep, keep);
  job.enqueue([](const std::stop_token&) -> QString { fail("no disk"); }, keep, keep);
  waitUntil("the job", [&] { return !job.running(); });
  EXPECT_THAT(delivered, ElementsAre("fresh", "no disk"));
}

TEST(Budget, IsReadAsPeopleTypeIt) {
  const std::pair<const char*, double> good[] = {{"90", 90},         {" 45 s ", 45},     {"2min", 120},
                                                 {"5m", 300},        {"1,5 H", 5400},    {"No limit", 0},
                                                 {"1 min 30 s", 90}, {"10 minutes", 600}};
  for (const auto& [text, seconds] : good) EXPECT_EQ(parseBudget(text), seconds) << text;
  for (const char* text : {"", "soon", "0", "-5 s", "5 ms", "3 days", "1e9"})
    EXPECT_EQ(parseBudget(text), std::nullopt) << text;
  for (const double seconds : {1.0, 90.0, 3600.0, 4800.0}) EXPECT_EQ(parseBudget(clockText(seconds)), seconds);
}

TEST(ExportCommand, QuotesWhatTheShellWouldChange) {
  const ModelPtr model = open_model("matmul(2, 2, 2)");
  EXPECT_EQ(exportCommand({.store = "it's.db", .threads = 2, .runners = {"wrapper --fast"}}, *model,
                          {"out $dir", "mm", true}),
            "tilesmith export 'matmul(2,2,2)' -o 'out $dir' --name mm --db 'it'\\''s.db' --threads 2 --runner 'wrapper "
            "--fast' --strict");
}

}  // namespace
}  // namespace tilesmith::ui
