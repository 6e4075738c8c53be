#include "driver.h"

namespace ckpt::gui {

class LaunchTest : public Driver {
  Q_OBJECT

  static int pixels_of(const QImage& image, const QColor& colour) {
    int count = 0;
    for (int y = 0; y < image.height(); ++y) {
      for (int x = 0; x < image.width(); ++x) count += image.pixel(x, y) == colour.rgb();
    }
    return count;
  }

 private slots:
  void a_screenshot_shows_the_loaded_comparison_without_a_display() {
    write_sample("a.pt");
    write_sample("b.pt", 1);
    const Exit exit = shell("ckpt gui a.pt b.pt --screenshot out.png");
    QCOMPARE(exit.status, 0);
    const QImage picture(folder->filePath("out.png"));
    QCOMPARE(picture.size(), QSize(1280, 800));
    QVERIFY2(pixels_of(picture, colours::green) > 2000, "the layer that moved has its bar");
    QVERIFY(!QFileInfo::exists(folder->filePath("config/ckpt")));
  }

  void a_screenshot_honours_the_tensor_the_theme_the_size_and_the_scale() {
    write_sample();
    const char* options = "--select model/embed.weight --theme dark --size 1000x700 --screenshot out.png";
    QCOMPARE(shell(QString("QT_SCALE_FACTOR=2 ckpt-gui sample.pt ") + options).status, 0);
    const QImage picture(folder->filePath("out.png"));
    QCOMPARE(picture.size(), QSize(2000, 1400));
    QVERIFY(picture.pixelColor(1, 1399).lightness() < 60);
    QVERIFY2(pixels_of(picture, colours::ramp(1)) > 0, "the heat map is there");
  }

  void a_bad_command_line_exits_with_2_and_names_the_cause_data() {
    QTest::addColumn<QString>("arguments");
    QTest::addColumn<QString>("cause");
    for (const auto& [arguments, cause] : {
             std::pair("missing.pt --screenshot out.png", "missing.pt"),
             std::pair("sample.pt --select nothing --screenshot out.png", "no tensor nothing"),
             std::pair("sample.pt --screenshot missing/out.png", "missing/out.png"),
             std::pair("sample.pt --screenshot sample.pt", ".png"),
             std::pair("sample.pt --view tree", "--view tree"),
             std::pair("sample.pt --size 10x10", "--size 10x10"),
             std::pair("--theme sepia", "--theme sepia"),
             std::pair("--view explore", "need a file"),
             std::pair("--frobnicate", "frobnicate"),
             std::pair("a b c", "two to compare"),
             std::pair("sample.pt", "no display"),
         }) {
      QTest::newRow(arguments) << QString(arguments) << QString(cause);
    }
  }

  void a_bad_command_line_exits_with_2_and_names_the_cause() {
    QFETCH(const QString, arguments);
    QFETCH(const QString, cause);
    write_sample();
    const Exit exit = shell("ckpt-gui " + arguments);
    QCOMPARE(exit.status, 2);
    QVERIFY2(exit.errors.contains(cause), qPrintable(exit.errors));
    QVERIFY(!QFileInfo::exists(folder->filePath("out.png")));
  }
};

const bool launch_test_enrolled = Driver::enrol<LaunchTest>("LaunchTest");

}  // namespace ckpt::gui

#include "launch_test.moc"
