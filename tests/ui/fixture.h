// A window for each test, with every item model in it under QAbstractItemModelTester.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <QAbstractItemModelTester>
#include <QFile>
#include <ostream>

#include "support/models.h"
#include "theme/units.h"
#include "ui/driver.h"

inline void PrintTo(const QString& text, std::ostream* out) { *out << '"' << text.toStdString() << '"'; }

namespace tilesmith::ui {

MATCHER_P(Holds, part, "") { return arg.contains(part); }

inline QString contentOf(const QString& path) { return qt(as_text(read_file(toPath(path)))); }

class Workbench : public ::testing::Test, protected Driver {
 protected:
  // On one thread, which a busy machine slows least.
  Workbench() {
    get<QSpinBox>("threads")->setValue(1);
    for (const QTableView* table : window().findChildren<QTableView*>()) {
      new QAbstractItemModelTester(table->model(), QAbstractItemModelTester::FailureReportingMode::Fatal,
                                   table->model());
    }
  }

  QString save(const testing::ModelBuilder& model, const QString& name) {
    write_file(toPath(path(name)), model.bytes());
    return path(name);
  }

  // A 1x1 convolution, two calls of one 3x3 convolution with its Relu, and another 1x1.
  QString smallModel(int64_t batch = 1) {
    testing::ModelBuilder model;
    std::string value = model.input("image", {batch, 16, 12, 12});
    value = model.node("Conv", {value, model.weights({16, 16, 1, 1})});
    for (int i = 0; i < 2; ++i) {
      value = model.node("Conv", {value, model.weights({16, 16, 3, 3})}, {{"pads", std::vector<int64_t>{1, 1, 1, 1}}});
      value = model.node("Relu", {value});
    }
    model.output(model.node("Conv", {value, model.weights({8, 16, 1, 1})}));
    return save(model, "small net.onnx");
  }

  Store records() { return Store(toPath(store()), Store::Access::Read); }
};

}  // namespace tilesmith::ui
