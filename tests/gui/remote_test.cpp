#include <QInputDialog>
#include <QLabel>
#include <QRegularExpression>
#include <QTcpServer>
#include <QTcpSocket>

#include "export_driver.h"

namespace ckpt::gui {

/// Serves ranges of one file on loopback, to whoever has the query `?key=secret`.
class FileServer : public QTcpServer {
 public:
  explicit FileServer(QByteArray contents) : contents_(std::move(contents)) {
    if (!listen(QHostAddress::LocalHost)) throw Error("cannot listen");
    connect(this, &QTcpServer::pendingConnectionAvailable, this, [this] {
      QTcpSocket* socket = nextPendingConnection();
      connect(socket, &QTcpSocket::readyRead, this, [this, socket] {
        if (socket->peek(1 << 16).contains("\r\n\r\n")) socket->write(reply_to(socket->readAll()));
      });
    });
  }

  QString url() const {
    return QString("http://127.0.0.1:%1/model.safetensors?key=secret").arg(serverPort());
  }

  qsizetype bytes_sent = 0;

 private:
  QByteArray reply_to(const QString& request) {
    if (!request.startsWith("GET /model.safetensors?key=secret "))
      return "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n";
    const auto range = QRegularExpression(R"(Range: bytes=(\d+)-(\d+))").match(request);
    const qsizetype first = range.captured(1).toLongLong();
    const QByteArray part = contents_.mid(first, range.captured(2).toLongLong() - first + 1);
    bytes_sent += part.size();
    return QString(
               "HTTP/1.1 206 Partial Content\r\nETag: \"1\"\r\nContent-Range: bytes "
               "%1-%2/%3\r\nContent-Length: %4\r\n\r\n")
               .arg(first)
               .arg(first + part.size() - 1)
               .arg(contents_.size())
               .arg(part.size())
               .toLatin1() +
           part;
  }

  QByteArray contents_;
};

class RemoteTest : public ExportDriver {
  Q_OBJECT

  QByteArray model_bytes() const {
    const Dict weights = {
        {"a.bias", ramp({4}, 1)}, {"a.weight", ramp({1024, 1024}, 0)}, {"b.weight", ramp({1024, 1024}, 0)}};
    save(begin_rewrite({.root = weights}), temporary("local.safetensors"));
    return bytes_of(temporary("local.safetensors"));
  }

  void open_url(const QString& url) {
    press("Ctrl+L");
    find<QInputDialog>("url_dialog")->setTextValue(url);
    find<QInputDialog>("url_dialog")->accept();
    settle();
  }

 private slots:
  void values_are_downloaded_only_when_they_are_asked_for() {
    FileServer server(model_bytes());
    open_url(server.url());
    QCOMPARE(text_of("error"), "");
    QCOMPARE(text_of("parameters"), "2,097,156");
    QVERIFY(window->select("a.bias"));
    settle();
    QVERIFY(text_of("statistics").contains("Range|1 to 4"));
    QVERIFY(server.bytes_sent < 2 << 20);

    click("read_values");
    settle();
    QCOMPARE(text_of("parameters"), "1,048,580");
    QVERIFY(server.bytes_sent > 8 << 20);
  }

  void it_is_exported_as_the_local_file_is() {
    FileServer server(model_bytes());
    begin_export(to_path(server.url()));
    QTRY_VERIFY(headline().startsWith("Exporting downloads it"));
    export_now();
    QCOMPARE(shell("ckpt shrink local.safetensors -o expected.pt").status, 0);
    QVERIFY(bytes_of(temporary("it's small.pt")) == bytes_of(temporary("expected.pt")));
  }

  void its_query_is_neither_shown_nor_remembered() {
    FileServer server(model_bytes());
    open_url(server.url());
    press("F5");
    settle();
    QCOMPARE(text_of("error"), "");
    open({to_path(server.url() + "2")});
    QVERIFY(text_of("error").contains("model.safetensors"));
    QVERIFY(!window->windowTitle().contains("secret"));
    for (const QLabel* label : window->findChildren<QLabel*>())
      QVERIFY2(!label->text().contains("secret"), qPrintable(label->text()));
    QVERIFY(!window->findChild<QWidget*>("recent"));
  }

  void the_command_line_takes_one() {
    FileServer server(model_bytes());
    const Exit exit = shell("ckpt gui '" + server.url() + "' --select a.bias --screenshot out.png");
    QVERIFY2(exit.status == 0, qPrintable(exit.errors));
    QVERIFY(server.bytes_sent > 0);
  }
};

const bool remote_test_enrolled = Driver::enrol<RemoteTest>("RemoteTest");

}  // namespace ckpt::gui

#include "remote_test.moc"
