"""URLs as inputs. The judge is the same command on the local file, and each service's own client."""

import datetime
import ipaddress
import itertools
import json
import os
import re
import shutil
import signal
import socket
import ssl
import subprocess
import tarfile
import threading
from pathlib import Path

import h5py
import pytest
import torch
from safetensors.torch import save_file
from toolkit import BIN, fixture, listing, refusal, report, run, save
from web_server import Hub, Reply, WebServer

MIB = 1 << 20


@pytest.fixture
def real_hub():
    """The only way out of the isolation below."""


@pytest.fixture(autouse=True)
def server(request, tmp_path, monkeypatch):
    """A web server, which is also every default endpoint. No token, key, cache or proxy is inherited."""
    (tmp_path / "www").mkdir()
    monkeypatch.chdir(tmp_path)
    with WebServer(tmp_path / "www") as started:
        if "real_hub" not in request.fixturenames:
            for name in list(os.environ):
                if re.match(
                    r"HF_|HUGGING|TRANSFORMERS_|AWS_|BOTO_|XDG_CACHE|CKPT_SCRATCH|.*_PROXY$", name.upper()
                ):
                    monkeypatch.delenv(name)
            monkeypatch.setenv("HOME", str(tmp_path / "home"))
            monkeypatch.setenv("HF_ENDPOINT", started.url + "/no-hub")
            monkeypatch.setenv("AWS_ENDPOINT_URL", started.url + "/no-s3")
            monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield started


def training_checkpoint(tensors=8, elements=1 << 16):
    model = {f"layers.{index}.weight": torch.randn(elements // 16, 16) for index in range(tensors)}
    moments = {
        index: {"step": 7, "exp_avg": torch.randn_like(weight), "exp_avg_sq": torch.rand_like(weight)}
        for index, weight in enumerate(model.values())
    }
    return {
        "model": model,
        "optimizer": {"state": moments, "param_groups": [{"lr": 0.1, "params": list(moments)}]},
    }


@pytest.fixture
def model(server):
    return save(training_checkpoint(), server.root / "model.pt")


def model_folder(folder):
    (folder / "extra").mkdir(parents=True)
    shards = {f"model-0000{index}-of-00002.safetensors": f"layers.{index}.weight" for index in (1, 2)}
    for shard, name in shards.items():
        save_file({name: torch.randn(256, 256)}, folder / shard, {"format": "pt"})
    index = {"metadata": {}, "weight_map": {name: shard for shard, name in shards.items()}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    (folder / "config.json").write_text('{"model_type": "toy"}')
    (folder / "extra" / "notes ü+%&=.txt").write_text("notes")
    (folder / "empty.txt").touch()
    return folder


def contents(path):
    files = [path] if path.is_file() else path.rglob("*")
    return {str(file.relative_to(path)): file.read_bytes() for file in files if file.is_file()}


def assert_shrinks_alike(url, local):
    outputs = [Path(name + local.suffix) for name in ("from_url", "from_disk")]
    for source, output in zip((url, local), outputs, strict=True):
        run("shrink", source, "-o", output, "--force")
    assert contents(outputs[0]) == contents(outputs[1])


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


@pytest.fixture
def hub(server, monkeypatch):
    with Hub(model_folder(server.root / "repository"), server) as started:
        monkeypatch.setenv("HF_ENDPOINT", started.url)
        monkeypatch.setenv("HF_TOKEN", Hub.TOKEN)
        yield started


def test_the_hubs_token_stays_with_the_hub(hub, server):
    assert_shrinks_alike("hf://org/name", hub.root)
    assert server.log and not any("authorization" in each.headers for each in server.log)
    assert all(Hub.COMMIT in each.path for each in hub.log[1:])


def test_revisions_files_and_links_of_the_hub(hub):
    expected = listing(hub.root)
    shutil.copytree(hub.root, "copy")
    shutil.move("copy", hub.root / "sub")
    for url in [
        "hf://org/name@refs/pr/1/sub",
        "hf://models/org/name/sub",
        "hf://org/name@refs%2Fpr%2F1/sub/",
        f"hf://org/name@{Hub.COMMIT}/sub",
        f"{hub.url}/org/name/tree/main/sub",
    ]:
        assert listing(url) == expected
    assert "put hf:// before it" in refusal("inspect", "org/name")
    hub.tamper = lambda request, reply: Reply(404) if request.path.startswith("/api/") else None
    assert listing("hf://org/name/sub/model.safetensors.index.json") == expected
    assert listing(f"{hub.url}/org/name/blob/main/model.safetensors.index.json?download=true") == expected


def test_the_hubs_refusals_and_where_its_token_is_kept(hub, monkeypatch):
    assert "no such revision" in refusal("inspect", "hf://org/name@v9")
    assert "no such file" in refusal("inspect", "hf://org/name/absent.bin")
    assert "hf://ORG/NAME" in refusal("inspect", "hf://org/name/../other")
    monkeypatch.delenv("HF_TOKEN")
    assert "HF_TOKEN" in refusal("inspect", "hf://org/name")
    Path("home/.cache/huggingface").mkdir(parents=True)
    Path("home/.cache/huggingface/token").write_text(Hub.TOKEN + "\n")
    run("inspect", "hf://org/name")
    hub.tamper = lambda request, reply: Reply(
        403, {"X-Error-Code": "GatedRepo", "X-Error-Message": Hub.TOKEN}
    )
    message = refusal("inspect", "hf://org/name")
    assert "gated" in message and Hub.TOKEN not in message


def test_a_file_that_does_not_arrive_is_not_passed_over(hub):
    save({"head.weight": torch.ones(3, 3)}, hub.root / "head.bin")
    hub.tamper = lambda request, reply: Reply(500, {"Retry-After": 0}) if "head.bin" in request.path else None
    assert "head.bin" in refusal("inspect", "hf://org/name")


def test_a_copy_for_another_runtime_is_counted_and_not_opened(hub, server):
    with h5py.File(hub.root / "tf_model.h5", "w") as file:
        for index in range(20):
            file[f"layer{index}/kernel"] = torch.randn(200, 200).numpy()
    assert report("inspect", "hf://org/name")["files"] == report("inspect", hub.root)["files"]
    assert sum("tf_model" in each.path for each in server.log) <= 1


def test_a_listed_name_cannot_leave_the_output(hub):
    def rename(request, reply):
        if "/tree/" in request.path:
            reply.body = reply.body.replace(b"empty.txt", b"../escaped.txt")

    hub.tamper = rename
    assert "not inside its folder" in refusal("shrink", "hf://org/name", "-o", "out")


def test_the_cache_of_the_hubs_own_client_is_used(hub, server, tmp_path, monkeypatch):
    from huggingface_hub import snapshot_download

    cache = tmp_path / "home/.cache/huggingface/hub"
    snapshot_download("org/name", endpoint=hub.url, token=Hub.TOKEN, cache_dir=cache)
    server.log.clear()
    assert_shrinks_alike("hf://org/name", hub.root)
    assert not server.log
    hub.log.clear()
    with monkeypatch.context() as offline:
        offline.setenv("HF_HUB_OFFLINE", "1")
        assert_shrinks_alike("hf://org/name", hub.root)
        assert "HF_HUB_OFFLINE" in refusal("inspect", "hf://org/other")
    assert not hub.log
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert listing("hf://org/name") == listing(hub.root)
        assert "cannot reach" in refusal("inspect", "hf://org/other")


def test_a_model_of_the_real_hub(real_hub):
    result = run("inspect", "hf://facebook/bart-large-cnn", "--json", status=(0, 2))
    if re.search("cannot reach|HTTP 40|HF_HUB_OFFLINE", result.stderr):
        pytest.skip(result.stderr)
    assert json.loads(result.stdout)["parameters"] == 406_290_432


def test_s3_against_moto(model, tmp_path, monkeypatch):
    import boto3
    from moto.s3.models import s3_backends
    from moto.server import ThreadedMotoServer

    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    try:
        monkeypatch.setenv("AWS_ENDPOINT_URL", "http://{}:{}".format(*moto.get_host_and_port()))
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "key")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
        s3 = boto3.Session().client("s3", "us-east-1", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
        s3.create_bucket(Bucket="bucket")
        folder = model_folder(tmp_path / "folder")
        for name, data in {**contents(folder), "": b""}.items():
            s3.put_object(Bucket="bucket", Key=f"runs/a b/{name}", Body=data)
        s3.upload_file(model, "bucket", "runs/epoch=1 (ü)+.pt")
        assert_shrinks_alike("s3://bucket/runs/epoch=1 (ü)+.pt", model)
        assert_shrinks_alike("s3://bucket/runs/a b", folder)
        monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "2")
        assert len(report("inspect", "s3://bucket/runs/a b/")["files"]) == len(contents(folder))
        assert "no such file" in refusal("inspect", "s3://bucket/absent")
        assert "no such bucket" in refusal("inspect", "s3://absent/a.pt")
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
        assert "without keys" in refusal("inspect", "s3://bucket/runs/epoch=1 (ü)+.pt")
    finally:
        s3_backends.reset()
        moto.stop()


def test_s3_requests_bear_botocores_signature_for_the_buckets_region(server, monkeypatch):
    from botocore.auth import S3SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    signer = S3SigV4Auth(Credentials("KEY", "s3cr3t/+", "session"), "s3", "eu-west-3")

    def guard(request, reply):
        given = request.headers["authorization"]
        if "/eu-west-3/" not in given:
            return Reply(301, {"x-amz-bucket-region": "eu-west-3"})
        names = re.search("SignedHeaders=([^,]*)", given)[1].split(";")
        signed = AWSRequest(
            "GET", server.url + request.target, {name: request.headers[name] for name in names}
        )
        signed.context["timestamp"] = request.headers["x-amz-date"]
        signature = signer.signature(signer.string_to_sign(signed, signer.canonical_request(signed)), signed)
        if not given.endswith(signature) or "x-amz-security-token" not in names:
            return Reply(403, {}, b"<Error><Code>SignatureDoesNotMatch</Code></Error>")
        if request.query:
            more = (
                ""
                if "continuation-token" in request.query
                else "<NextContinuationToken>a/+=</NextContinuationToken>"
            )
            return Reply(200, {}, f"<ListBucketResult>{more}</ListBucketResult>".encode())

    server.tamper = guard
    (server.root / "bucket").mkdir()
    path = save(training_checkpoint(), server.root / "bucket" / "epoch=1 (ü)+~*.pt")
    Path("home/.aws").mkdir(parents=True)
    Path("home/.aws/config").write_text("[default]\nregion = x\n[profile lab]\nregion = us-west-2\n")
    Path("home/.aws/credentials").write_text(
        "[lab]\naws_access_key_id = KEY\naws_secret_access_key = s3cr3t/+\naws_session_token=session\n"
    )
    monkeypatch.setenv("AWS_PROFILE", "lab")
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    assert listing(f"s3://bucket/{path.name}") == listing(path)
    assert "no such file" in refusal("inspect", "s3://bucket/a b=ü+/")
    assert server.log[-1].query["continuation-token"] == "a/+="
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "KEY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert "SignatureDoesNotMatch" in refusal("inspect", f"s3://bucket/{path.name}")
    monkeypatch.setenv("AWS_PROFILE", "absent")
    assert "no profile absent" in refusal("inspect", "s3://bucket/a.pt")
