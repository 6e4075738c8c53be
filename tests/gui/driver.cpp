#include "driver.h"

#include <QAbstractButton>
#include <QDropEvent>
#include <QLabel>
#include <QMimeData>
#include <QProcess>
#include <QThreadPool>
#include <numeric>
#include <set>

#include "support/job.h"
#include "support/text.h"

namespace ckpt::gui {

namespace fs = std::filesystem;

std::map<std::string, Driver::Factory>& Driver::suites() {
  static std::map<std::string, Factory> all;
  return all;
}

void Driver::init() {
  folder = std::make_unique<QTemporaryDir>();
  window = std::make_unique<MainWindow>();
  window->show();
  QVERIFY(QTest::qWaitForWindowActive(window.get()));
}

void Driver::cleanup() {
  window.reset();
  Job::wait_for_all();
  folder.reset();
}

void Driver::open(const Workspace::Paths& paths) {
  window->open(paths);
  settle();
}

void Driver::settle() {
  if (!QTest::qWaitFor([&] { return !window->is_busy(); }, 120'000)) throw Error("the window stays busy");
  QApplication::processEvents();
}

void Driver::press(const char* keys) {
  QTest::keySequence(window.get(), QKeySequence(keys));
  QApplication::processEvents();
}

void Driver::click(const char* name, QWidget* within) {
  auto* button = find<QAbstractButton>(name, within);
  if (!button->isVisible() || !button->isEnabled()) throw Error(std::string("cannot click on ") + name);
  QTest::mouseClick(button, Qt::LeftButton, {}, QPoint(8, button->height() / 2));
}

void Driver::drop(const Workspace::Paths& paths) {
  QList<QUrl> urls;
  for (const fs::path& path : paths) urls << QUrl::fromLocalFile(from_path(path));
  QMimeData dragged;
  dragged.setUrls(urls);
  const QPointF middle = window->rect().center();
  QDragEnterEvent enter(middle, Qt::CopyAction, &dragged, Qt::LeftButton, {});
  QDropEvent release(middle, Qt::CopyAction, &dragged, Qt::LeftButton, {});
  QApplication::sendEvent(window.get(), &enter);
  if (enter.isAccepted()) QApplication::sendEvent(window.get(), &release);
  settle();
}

QString Driver::text_of(const char* name, QWidget* within) {
  QWidget* widget = find(name, within);
  if (const auto* label = qobject_cast<QLabel*>(widget)) return label->text();
  QStringList texts;
  for (const QLabel* label : widget->findChildren<QLabel*>()) texts << label->text();
  return texts.join('|');
}

QStringList Driver::column_of(const QAbstractItemModel* model, int column, const QModelIndex& parent) {
  QStringList texts;
  for (int row = 0; row < model->rowCount(parent); ++row)
    texts << model->index(row, column, parent).data().toString();
  return texts;
}

fs::path Driver::temporary(const char* name) const { return to_path(folder->path()) / name; }

fs::path Driver::fixture(const char* name) {
  return fs::path(CKPT_FIXTURES) / "fairseq" / name / "checkpoint_last.pt";
}

Tensor Driver::ramp(Shape shape, float start) {
  std::vector<float> values(std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies()));
  std::iota(values.begin(), values.end(), start);
  std::string bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
  return make_tensor(DType::float32, std::move(shape), make_storage(std::move(bytes)));
}

fs::path Driver::write_sample(const char* name, float shift) const {
  const Tensor embedding = ramp({64, 32}, 0);
  const Dict weights = {
      {"embed.weight", embedding},
      {"layers.2.fc.weight", ramp({32, 32}, 1 + shift)},
      {"layers.2.fc.bias", ramp({32}, 2)},
      {"layers.10.fc.weight", ramp({48, 32}, 3)},
      {"layers.10.fc.bias", cast(ramp({48}, 4), DType::float16)},
      {"output.weight", ramp({64, 32}, 0)},
      {"shared.weight", embedding},
  };
  const Dict moments = {{"exp_avg", ramp({64, 32}, 5)}, {"exp_avg_sq", ramp({64, 32}, 6)}};
  const Dict optimizer = {{"state", Dict{{0, moments}}}, {"param_groups", make_list({Dict{{"lr", 0.5}}})}};
  write_torch(Dict{{"model", weights}, {"optimizer", optimizer}}, temporary(name), {.overwrite = true});
  return temporary(name);
}

QByteArray Driver::bytes_of(const fs::path& path) {
  if (fs::is_directory(path)) {
    QByteArray all;
    for (const fs::path& entry : std::set<fs::path>(fs::directory_iterator(path), {}))
      all += entry.filename().c_str() + bytes_of(entry);
    return all;
  }
  QFile file(path);
  if (!file.open(QIODevice::ReadOnly)) throw Error(path, "cannot read it");
  return file.readAll();
}

Driver::Exit Driver::shell(const QString& command) const {
  QProcessEnvironment environment;
  environment.insert("PATH", CKPT_PROGRAMS);
  environment.insert("HOME", qEnvironmentVariable("HOME"));
  environment.insert("LC_ALL", "C.UTF-8");
  environment.insert("XDG_CONFIG_HOME", folder->filePath("config"));
  QProcess process;
  process.setProcessEnvironment(environment);
  process.setWorkingDirectory(folder->path());
  process.start("/bin/bash", {"--norc", "-c", command});
  if (!process.waitForFinished(120'000) || process.exitStatus() != QProcess::NormalExit)
    throw Error(command.toStdString() + " did not exit");
  return {process.exitCode(), process.readAllStandardError()};
}

Holdup::Holdup() : threads_(Job::pool().maxThreadCount()) {
  Job::pool().waitForDone();
  Job::pool().setMaxThreadCount(1);
  Job::pool().start([gate = gate_] { gate->acquire(); });
}

Holdup::~Holdup() {
  gate_->release();
  Job::pool().setMaxThreadCount(threads_);
}

}  // namespace ckpt::gui

/// usage: gui_tests SUITE [Qt Test's arguments]
int main(int argc, char** argv) {
  const auto& suites = ckpt::gui::Driver::suites();
  if (argc < 2 || !suites.contains(argv[1])) qFatal("name a suite, such as WindowTest");
  const auto make_suite = suites.at(argv[1]);
  qputenv("QT_QPA_PLATFORM", "offscreen");
  const QTemporaryDir settings;
  qputenv("XDG_CONFIG_HOME", settings.path().toLocal8Bit());
  const QApplication application(argc, argv);
  return QTest::qExec(make_suite().get(), QApplication::arguments().mid(1));
}
