"""s3:// against moto, and against botocore's signature."""

import os
import re
from pathlib import Path

from served import assert_shrinks_alike, contents, model_folder, training_checkpoint
from toolkit import listing, refusal, report, save
from web_server import Reply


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
