#include <QLabel>
#include <QPushButton>
#include <QTableView>
#include <QTextDocument>
#include <QTreeView>

#include "converters/formats.h"
#include "driver.h"
#include "support/job.h"
#include "support/text.h"

namespace ckpt::gui {

class WindowTest : public Driver {
  Q_OBJECT

 private slots:
  void the_empty_window_says_what_to_do() {
    QVERIFY(find("welcome")->isVisible());
    QVERIFY(text_of("welcome").contains("Drop a checkpoint here"));
    press("Ctrl+S");
    QVERIFY(!QApplication::activeModalWidget());
  }

  void a_file_opens_on_its_overview() {
    const auto path = write_sample();
    open({path});
    QVERIFY(find("overview")->isVisible());
    QCOMPARE(window->windowTitle(), "sample.pt — ckpt");
    QCOMPARE(text_of("file_size"), bytes_text(std::filesystem::file_size(path)));
    QCOMPARE(text_of("parameters"), "4,688");
    QCOMPARE(text_of("tensors"), "9");
    QVERIFY(text_of("overview").contains("Optimizer state|saves 16.0 KiB"));
    QVERIFY(text_of("overview").contains("Extra copies of one tensor|saves 8.0 KiB"));
  }

  void dropped_files_open_and_a_third_is_refused() {
    const auto path = write_sample();
    drop({path});
    QCOMPARE(window->workspace().paths(), Workspace::Paths{path});
    drop({path, path, path});
    QVERIFY(text_of("error").contains("3 files"));
    QCOMPARE(window->workspace().paths(), Workspace::Paths{path});
  }

  void a_closed_file_opens_again_from_the_recent_list() {
    const auto path = write_sample("a&b.pt");
    open({path});
    press("Ctrl+W");
    QVERIFY(find<QPushButton>("recent")->text().endsWith("a&&b.pt"));
    click("recent");
    settle();
    QCOMPARE(window->workspace().paths(), Workspace::Paths{path});
  }

  void a_corrupt_file_gives_the_librarys_message_and_the_open_file_stays() {
    const auto good = write_sample();
    const auto cut = write_sample("cut.pt");
    std::filesystem::resize_file(cut, 9000);
    QString expected;
    try {
      open_checkpoint(cut);
    } catch (const Error& error) {
      expected = error.what();
    }
    QVERIFY(expected.contains("cut.pt"));

    open({good});
    for (const Workspace::Paths& paths : {Workspace::Paths{cut}, Workspace::Paths{good, cut}}) {
      open(paths);
      QVERIFY(find("error")->isVisible());
      QCOMPARE(text_of("error"), expected);
      QCOMPARE(window->workspace().paths(), Workspace::Paths{good});
      QCOMPARE(text_of("tensors"), "9");
    }
    open({good});
    QVERIFY(!find("error")->isVisible());
  }

  void opening_leaves_the_window_usable_and_can_be_cancelled() {
    const auto first = write_sample();
    open({first});
    {
      const Holdup holdup;
      window->open({fixture("mt_fp32")});
      press("Ctrl+2");
      QVERIFY(find("explore")->isVisible());
      click("cancel");
      QVERIFY(!window->is_busy());
    }
    Job::wait_for_all();
    QCOMPARE(window->workspace().paths(), Workspace::Paths{first});
    QVERIFY(!find("cancel")->isVisible());
  }

  void cancelling_the_scan_keeps_the_quick_overview_and_says_what_is_unknown() {
    connect(
        &window->workspace(), &Workspace::files_changed, this, [this] { press("Esc"); },
        Qt::SingleShotConnection);
    open({write_sample()});
    QCOMPARE(text_of("parameters"), "6,736");
    QVERIFY(text_of("unconfirmed").contains("copies"));
    click("read_values");
    settle();
    QCOMPARE(text_of("parameters"), "4,688");
    QVERIFY(!window->findChild<QLabel*>("unconfirmed"));
  }

  void names_from_a_file_are_never_rich_text() {
    const QString markup = "<b>bold<img src=x>";
    write_torch(Dict{{markup.toStdString() + "\n", ramp({4, 4}, 0)}}, temporary("<h1>title"));
    open({temporary("<h1>title")});
    QVERIFY(window->select(markup.toStdString() + "\n"));
    settle();
    QVERIFY(text_of("details_title").startsWith(markup + '\\'));
    for (const QLabel* label : window->findChildren<QLabel*>())
      QVERIFY2(!label->text().contains('<') || label->textFormat() == Qt::PlainText,
               qPrintable(label->text()));
    QTextDocument tooltip;
    tooltip.setHtml(find<QTreeView>("tree")->currentIndex().data(Qt::ToolTipRole).toString());
    QVERIFY(tooltip.toPlainText().contains(markup));
  }

  void files_without_tensors_or_names_show_in_every_view() {
    for (const Value& root : {Value(), Value(Dict()), Value(ramp({3}, 0)), Value(ramp({0, 2}, 0))}) {
      write_torch(root, temporary("odd.pt"), {.overwrite = true});
      open({temporary("odd.pt"), temporary("odd.pt")});
      QCOMPARE(text_of("error"), "");
      QCOMPARE(text_of("tensors"), root.tensor() ? "1" : "0");
      for (const View view : {View::overview, View::explore, View::settings, View::compare}) {
        window->show_view(view);
        QCOMPARE(window->grab().size(), QSize(1280, 800));
      }
    }
  }

  void settings_are_searched_under_the_dimensions_and_the_batch() {
    open({fixture("mt_fp32")});
    press("Ctrl+3");
    QVERIFY(text_of("dimensions").contains("encoder_embed_dim|16"));
    QVERIFY(text_of("batch").contains("per update"));
    const QAbstractItemModel* table = find<QTableView>("settings")->model();
    press("Ctrl+F");
    QTest::keyClicks(QApplication::focusWidget(), "OPTIMIZER adam");
    settle();
    QCOMPARE(column_of(table, 0), QStringList{"optimizer"});
    QCOMPARE(column_of(table, 1), QStringList{"'adam'"});
    click("everything");
    settle();
    QVERIFY(column_of(table, 0).contains("optimizer_history/0/optimizer_name"));
  }

  void geometry_colours_and_recent_files_are_remembered() {
    connect(window.get(), &MainWindow::preferences_changed, this,
            [](const Preferences& changed) { changed.store(); });
    const auto path = write_sample();
    open({path});
    QVERIFY(window->palette().window().color().lightness() > 200);
    window->findChild<QAction*>("dark")->trigger();
    QApplication::processEvents();
    QVERIFY(window->palette().window().color().lightness() < 60);
    window->resize(780, 610);
    const QSize size = window->size();
    window->close();

    const Preferences loaded = Preferences::load();
    QCOMPARE(loaded.theme, Theme::dark);
    QCOMPARE(loaded.recent, QStringList{from_path(path)});
    QCOMPARE(MainWindow(loaded).size(), size);
  }
};

const bool window_test_enrolled = Driver::enrol<WindowTest>("WindowTest");

}  // namespace ckpt::gui

#include "window_test.moc"
