"""Files and folders of a web server."""

import datetime
import ipaddress
import itertools
import os
import shutil
import signal
import ssl
import subprocess
import tarfile
import threading
from pathlib import Path

import h5py
import pytest
import torch
from safetensors.torch import save_file
from served import assert_shrinks_alike, contents, model_folder, training_checkpoint
from toolkit import BIN, fixture, listing, refusal, report, run, save
from web_server import Reply, WebServer

MIB = 1 << 20


@pytest.mark.parametrize("is_zip", [True, False], ids=["zip", "legacy"])
def test_inspect_takes_a_few_requests_however_many_tensors(is_zip, server):
    path = save(
        training_checkpoint(260, 1 << 13), server.root / "a.pt", _use_new_zipfile_serialization=is_zip
    )
    remote, local = report("inspect", f"{server.url}/a.pt"), report("inspect", path, "--quick")
    assert (remote["sections"], remote["parameters"]) == (local["sections"], local["parameters"])
    assert len(server.log) <= 12 and server.bytes_sent() <= MIB < path.stat().st_size / 20
    assert f"{server.url}/a.pt -o a.small.pt" in remote["findings"][0]["command"]
    assert not report("inspect", f"{server.url}/a.pt", "--full")["unconfirmed"] and remote["unconfirmed"]


def test_shrink_fetches_each_byte_once_and_little_of_what_it_drops(server):
    path = save(training_checkpoint(16, 1 << 18), server.root / "a.pt")
    assert_shrinks_alike(f"{server.url}/a.pt", path)
    sent = server.ranges_sent()
    assert all(begin + size <= after for (begin, size), (after, _) in itertools.pairwise(sent))
    assert server.bytes_sent() < 0.8 * path.stat().st_size


def test_a_file_larger_than_the_scratch_limit_streams(server, model, monkeypatch):
    monkeypatch.setenv("CKPT_SCRATCH_LIMIT", "300KB")
    assert_shrinks_alike(f"{server.url}/model.pt", model)


def test_every_command_that_reads(server):
    path = shutil.copy(fixture("mt_fp32"), server.root / "a.pt")
    url = f"{server.url}/a.pt"
    run("diff", url, path)
    assert report("config", url) == report("config", path)
    assert "no fault" in run("verify", url).stdout
    for command in [
        ["cast", "--dtype", "bf16"],
        ["strip"],
        ["convert", "--to", "safetensors"],
        ["average", "{}"],
        ["edit", "--extract", "encoder.*"],
        ["fit", "--to", "{}"],
        ["recover"],
    ]:
        for source, output in ((url, "remote.pt"), (path, "local.pt")):
            run(command[0], source, *(word.format(source) for word in command[1:]), "-o", output, "--force")
        assert Path("remote.pt").read_bytes() == Path("local.pt").read_bytes(), command
    run("pack", url + "?x=1", "-o", server.root / "a.ckpack")
    run("verify", f"{server.url}/a.ckpack")
    run("unpack", f"{server.url}/a.ckpack", "-o", "unpacked.pt")
    assert Path("unpacked.pt").read_bytes() == path.read_bytes()


def test_hdf5_and_archives_on_a_server(server, model):
    with h5py.File(server.root / "a.h5", "w") as file:
        for index in range(4):
            file.create_dataset(f"w{index}", data=torch.randn(300, 300).numpy(), compression="gzip")
    assert listing(f"{server.url}/a.h5") == listing(server.root / "a.h5")
    with tarfile.open(server.root / "a.tar", "w") as archive:
        archive.add(model, "top/first.pt")
        archive.add(model, "top/second.pt")
    server.log.clear()
    assert (
        report("inspect", f"{server.url}/a.tar/second.pt")["sections"] == report("inspect", model)["sections"]
    )
    assert server.bytes_sent() < MIB
    assert listing(f"{server.url}/a.tar/second.pt") == listing(model)


def test_what_needs_a_disk_refuses_a_url_unasked(server, model):
    url = f"{server.url}/model.pt"
    for command in [
        ["clean", server.url],
        ["du", server.url],
        ["diff", server.url],
        ["average", server.url, "--last", "2", "-o", "out.pt"],
        ["shrink", url, "--in-place"],
        ["shrink", model, "-o", url],
        ["pack", model, "-o", url],
        ["pack", model, "--base", url, "-o", "out.ckpack"],
        ["inspect", model, "--html", f"{server.url}/page.html"],
    ]:
        assert "it is a URL, and" in refusal(*command), command
    assert not server.log


def test_a_folder_of_a_web_server(server):
    folder = model_folder(server.root / "my model")
    assert_shrinks_alike(f"{server.url}/my%20model", folder)
    run("pack", f"{server.url}/my model/", "-o", "a.ckpack")
    run("unpack", "a.ckpack", "-o", "unpacked")
    assert contents(Path("unpacked")) == contents(folder)
    server.tamper = lambda request, reply: Reply(403) if request.path.endswith("/") else None
    assert "name one file" in refusal("inspect", f"{server.url}/my%20model/")
    assert listing(f"{server.url}/my%20model/model.safetensors.index.json") == listing(folder)


def test_a_password_and_a_query_go_to_their_host_and_into_no_message(server, model):
    with WebServer(server.root) as other:
        server.tamper = lambda request, reply: Reply(302, {"Location": f"{other.url}{request.path}?k=s3cr3t"})
        url = server.url.replace("//", "//me:s3cr3t@") + "/{}?sig=s3cr3t"
        good, bad = url.format("model.pt"), url.format("absent.pt")
        for command in [
            ["inspect", good],
            ["inspect", good, "--html", "page.html", "--force"],
            ["verify", good, bad],
            ["shrink", good, "--dry-run"],
            ["diff", good, bad],
            ["fit", fixture("mt_fp32"), f"--to={good}", "-o", "out.pt"],
            ["config", good, good],
            ["inspect", "s3://key:s3cr3t/s3cr3t@bucket/a.pt"],
            [good],
        ]:
            for flags in ([], ["--json"]):
                result = run(*command, *flags, status=(0, 2))
                assert "s3cr3t" not in result.stdout + result.stderr
        assert "s3cr3t" not in Path("page.html").read_text()
        assert all(each.headers["authorization"] == "Basic bWU6czNjcjN0" for each in server.log)
        assert all(each.query == {"sig": "s3cr3t"} for each in server.log)
        assert other.log and not any("authorization" in each.headers for each in other.log)


def test_urls_that_differ_only_in_their_query_are_two_files(server, model):
    save(training_checkpoint(), server.root / "other.pt")
    server.tamper = lambda request, reply: (
        request.query and Reply(302, {"Location": "/" + request.query["name"]})
    )
    run("diff", f"{server.url}/get?name=model.pt", f"{server.url}/get?name=other.pt", status=1)


def test_a_signed_location_is_reused_until_it_expires(server, model):
    uses = []

    def sign(request, reply):
        if not request.query:
            uses.append([])
            return Reply(307, {"Location": f"/model.pt?n={len(uses) - 1}"})
        uses[int(request.query["n"])].append(request)
        return Reply(403) if request.query["n"] == "0" and len(uses[0]) > 2 else None

    server.tamper = sign
    assert_shrinks_alike(f"{server.url}/model.pt", model)
    assert len(uses) > 1 and len(uses[0]) > 2


def fails_once(server, number, failure):
    count = iter(range(10**6))
    server.tamper = lambda request, reply: failure(reply) if next(count) == number else None


@pytest.mark.parametrize("number", [0, 4], ids=["first", "later"])
@pytest.mark.parametrize(
    "failure",
    [
        lambda reply: Reply(429, {"Retry-After": 0}),
        lambda reply: Reply(429, {"RateLimit": '"resolvers";r=0;t=0'}),
        lambda reply: Reply(503),
        lambda reply: Reply(reply.status, reply.headers, reply.body, cut=len(reply.body) // 2),
        lambda reply: Reply(reply.status, reply.headers, reply.body[: len(reply.body) // 2]),
    ],
    ids=["429", "rate_limit", "503", "dropped", "short"],
)
def test_a_passing_failure_changes_nothing(failure, number, server, model):
    fails_once(server, number, failure)
    assert_shrinks_alike(f"{server.url}/model.pt", model)
    assert len(server.log) > number


def test_a_dropped_connection_goes_on_where_it_broke_off(server, model):
    def drop(request, reply):
        reply.cut = 100_000 if len(reply.body) > 100_000 else None

    server.tamper = drop
    assert listing(f"{server.url}/model.pt") == listing(model)
    assert sum(min(size, 100_000) for _, size in server.ranges_sent()) <= model.stat().st_size


def test_retries_end(server, model):
    server.tamper = lambda request, reply: Reply(429, {"Retry-After": 0})
    assert "too many requests" in refusal("inspect", f"{server.url}/model.pt") and len(server.log) == 6
    server.tamper = lambda request, reply: Reply(429, {"Retry-After": 86400})
    assert "too many requests" in refusal("inspect", f"{server.url}/model.pt") and len(server.log) == 7
    server.tamper = lambda request, reply: Reply(302, {"Location": "/model.pt"})
    assert "more than 20 times" in refusal("inspect", f"{server.url}/model.pt")
    server.tamper = lambda request, reply: Reply(302, {"Location": model.as_uri()})
    assert "no valid http" in refusal("inspect", f"{server.url}/model.pt")


@pytest.mark.parametrize("honoured", [0, 3], ids=["always", "later"])
def test_a_server_that_ignores_ranges(honoured, server, model):
    def ignore(request, reply):
        if len(server.log) >= honoured:
            return Reply(200, {"ETag": reply.headers["ETag"]}, model.read_bytes())

    server.tamper = ignore
    assert_shrinks_alike(f"{server.url}/model.pt", model)
    assert honoured or len(server.log) == 1


def test_a_server_that_cannot_tell_versions_apart_is_read_in_one_go(server, model):
    server.tamper = lambda request, reply: reply.headers.pop("ETag") and None
    assert_shrinks_alike(f"{server.url}/model.pt", model)
    assert [each.reply.status for each in server.log] == [206, 200]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda headers: headers.update(ETag='"new"'), "changed on the server"),
        (lambda headers: headers.pop("ETag"), "changed on the server"),
        (
            lambda headers: headers.update({"Content-Range": headers["Content-Range"] + "0"}),
            "changed on the server",
        ),
        (lambda headers: headers.update({"Content-Range": "bytes 0-9/*"}), "other bytes"),
    ],
    ids=["etag", "no_etag", "size", "range"],
)
def test_a_change_midway_is_an_error(change, expected, server):
    save_file({"w": torch.randn(512, 512)}, server.root / "a.safetensors")

    def tamper(request, reply):
        if request.range[0] > 0:
            change(reply.headers)

    server.tamper = tamper
    message = refusal("shrink", f"{server.url}/a.safetensors", "-o", "out.safetensors")
    assert expected in message and "a.safetensors" in message and not Path("out.safetensors").exists()


def test_a_damaged_local_header_is_found_with_its_tensor(server, model):
    model.write_bytes(model.read_bytes().replace(b"model/data/3", b"model/data/X", 1))
    assert "no header of model/data/3" in refusal("shrink", f"{server.url}/model.pt", "-o", "out.pt")


def test_ctrl_c_ends_a_wait(server, model):
    asked = threading.Event()
    server.tamper = lambda request, reply: asked.set() or Reply(429, {"Retry-After": 300})
    with subprocess.Popen(
        [BIN / "ckpt", "shrink", f"{server.url}/model.pt", "-o", "out.pt"], stderr=subprocess.PIPE
    ) as process:
        assert asked.wait(60)
        process.send_signal(signal.SIGTERM)
        assert b"nothing was written" in process.communicate(timeout=60)[1]


def certificate_for_loopback(path):
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    start, end = datetime.datetime(2000, 1, 1), datetime.datetime(2999, 1, 1)
    host = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, start, end).add_extension(host, False)
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + secret)
    return path


def test_https_checks_the_certificate_and_stays_https(server, model, tmp_path, monkeypatch):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate_for_loopback(tmp_path / "own.pem"))
    with WebServer(server.root, tls) as secure:
        assert "certificate" in refusal("inspect", f"{secure.url}/model.pt") and not secure.log
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "own.pem"))
        assert_shrinks_alike(f"{secure.url}/model.pt", model)
        secure.tamper = lambda request, reply: Reply(302, {"Location": f"{server.url}/model.pt"})
        assert "plain http" in refusal("inspect", f"{secure.url}/model.pt") and not server.log


def test_a_local_file_loads_neither_library(model):
    loaded = run("inspect", "--quick", model, env=os.environ | {"LD_DEBUG": "files"}).stderr
    assert "libc.so" in loaded and "libcurl" not in loaded and "libarchive" not in loaded
