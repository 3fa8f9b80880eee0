// Shows resources/docs, which is compiled into the program.
#include <QDir>
#include <QListWidget>
#include <QRegularExpression>
#include <QTextBlock>
#include <QTextBrowser>
#include <QTextTable>
#include <algorithm>

#include "shell/dialogs.h"

namespace tilesmith::ui {
namespace {

constexpr int widestImage = 720;

// In the order of reading. A page that is not named here follows them.
QStringList pageFiles() {
  const QStringList all = QDir(":/docs").entryList({"*.md"});
  QStringList ordered;
  for (const char* name : {"index", "installing", "tutorial", "workbench", "commands", "numbers", "models", "accuracy",
                           "workloads", "tuning", "schedules", "deploying", "machines", "records"}) {
    if (all.contains(QString(name) + ".md")) ordered << QString(name) + ".md";
  }
  ordered << all;
  ordered.removeDuplicates();
  return ordered;
}

QString titleOf(const QString& page) {
  QFile file(":/docs/" + page);
  file.open(QIODevice::ReadOnly);
  return QString::fromUtf8(file.readLine()).remove('#').trimmed();
}

// As on GitHub, whose links the pages use.
QString anchorOf(const QString& heading) {
  static const QRegularExpression punctuation(R"([^\w\- ])");
  return heading.toLower().remove(punctuation).replace(' ', '-');
}

class Browser : public QTextBrowser {
 public:
  Browser() {
    setObjectName("manualText");
    setFont(scaledFont(1.08));
    setOpenExternalLinks(true);
    connect(this, &QTextBrowser::sourceChanged, this, &Browser::typeset);
  }

  QVariant loadResource(int type, const QUrl& name) override {
    if (type != QTextDocument::ImageResource) return QTextBrowser::loadResource(type, name);
    QImage image(":/docs/" + name.path().remove("/docs/"));
    const int width = qRound(widestImage * devicePixelRatioF());
    if (image.width() > width) image = image.scaledToWidth(width, Qt::SmoothTransformation);
    image.setDevicePixelRatio(std::max(1.0, image.width() / double{widestImage}));
    return image;
  }

 protected:
  void changeEvent(QEvent* event) override {
    QTextBrowser::changeEvent(event);
    if (changesTheme(event) && !source().isEmpty()) typeset(source());
  }

 private:
  // Qt's Markdown leaves headings cramped, code unmarked and tables heavy.
  void typeset(const QUrl& url) {
    document()->setDocumentMargin(24);
    QTextCursor edit(document());
    edit.beginEditBlock();
    QTextBlock wanted;
    for (QTextBlock block = document()->begin(); block.isValid(); block = block.next()) {
      typesetBlock(block);
      if (block.blockFormat().headingLevel() > 0 && anchorOf(block.text()) == url.fragment()) wanted = block;
    }
    for (QTextFrame* frame : document()->rootFrame()->childFrames()) {
      auto* table = qobject_cast<QTextTable*>(frame);
      if (table == nullptr) continue;
      QTextTableFormat format = table->format();
      format.setBorderCollapse(true);
      format.setBorder(1);
      format.setBorderBrush(theme().border);
      format.setCellPadding(5);
      format.setTopMargin(6);
      format.setBottomMargin(8);
      table->setFormat(format);
    }
    edit.endEditBlock();
    if (!wanted.isValid()) return;
    moveCursor(QTextCursor::End);  // so that the heading comes into view at the top
    setTextCursor(QTextCursor(wanted));
  }

  static void typesetBlock(const QTextBlock& block) {
    QTextCursor cursor(block);
    QTextBlockFormat format = block.blockFormat();
    const bool code =
        format.hasProperty(QTextFormat::BlockCodeLanguage) || format.hasProperty(QTextFormat::BlockCodeFence);
    if (format.headingLevel() > 0) {
      format.setTopMargin(20);
      format.setBottomMargin(6);
    }
    if (code) format.setBackground(theme().window);
    format.setLineHeight(3, QTextBlockFormat::LineDistanceHeight);
    cursor.setBlockFormat(format);
    for (const QTextLayout::FormatRange& range : block.textFormats()) {
      const bool fixed = code || range.format.fontFixedPitch() ||
                         range.format.fontFamilies().toStringList().join("").contains("mono", Qt::CaseInsensitive);
      QTextCharFormat change;
      if (fixed) change.setFont(codeFont());
      if (range.format.isAnchor()) change.setForeground(theme().accent);
      cursor.setPosition(block.position() + range.start);
      cursor.setPosition(block.position() + range.start + range.length, QTextCursor::KeepAnchor);
      if (!change.isEmpty()) cursor.mergeCharFormat(change);
    }
  }
};

QDialog* makeManual(QWidget* parent) {
  auto* dialog = new QDialog(parent);
  dialog->setObjectName("manualWindow");
  dialog->setWindowTitle("Tilesmith manual");
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  setRole(dialog, "sheet");
  auto* browser = new Browser;
  auto* contents = new QListWidget;
  const QStringList files = pageFiles();
  for (const QString& page : files) contents->addItem(titleOf(page));
  QObject::connect(contents, &QListWidget::currentRowChanged, browser, [browser, files](int row) {
    if (row >= 0 && browser->source().fileName() != files[row]) browser->setSource("qrc:/docs/" + files[row]);
  });
  QObject::connect(browser, &QTextBrowser::sourceChanged, contents, [contents, files](const QUrl& url) {
    contents->setCurrentRow(static_cast<int>(files.indexOf(url.fileName())));
  });
  QLineEdit* search = makeSearchBox("Find in this page");
  QObject::connect(search, &QLineEdit::returnPressed, browser, [browser, search] {
    if (browser->find(search->text())) return;
    browser->moveCursor(QTextCursor::Start);
    browser->find(search->text());
  });
  makeColumn({makeSplit(Qt::Horizontal, {{makeColumn({makeStrip({search}), contents}), 1}, {browser, 4}})}, dialog);
  dialog->resize(1020, 680);
  return dialog;
}

}  // namespace

void showManual(QWidget* parent, const QString& page) {
  auto* dialog = parent->findChild<QDialog*>("manualWindow", Qt::FindDirectChildrenOnly);
  if (dialog == nullptr) dialog = makeManual(parent);
  dialog->findChild<QTextBrowser*>()->setSource("qrc:/docs/" + page);
  dialog->show();
  dialog->raise();
}

}  // namespace tilesmith::ui
