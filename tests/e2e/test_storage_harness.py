"""MinIO, the faulty proxy, and the readers on a bucket. Inlet takes no part."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.client import HTTPConnection, IncompleteRead

import pytest

from support import minio as minio_module
from support.faulty_proxy import Fault
from support.http_wire import read_reply
from support.mysql import HOST
from support.oracle import VERSIONS
from support.values import assert_same_rows
from support.waiting import wait_until

IF_ABSENT = {"If-None-Match": "*"}
OSS_IF_ABSENT = {"x-oss-forbid-overwrite": "true"}


def put(bucket, key, headers):
    return bucket.request("PUT", key, headers=headers, body=b"put")


def upload_in_parts(bucket, key, headers):
    started = bucket.request("POST", key, query={"uploads": ""}).succeeded()
    upload = {"uploadId": started.texts("UploadId")[0]}
    bucket.request("PUT", key, query={**upload, "partNumber": "1"}, body=b"part").succeeded()
    tag = bucket.request("GET", key, query=upload).texts("ETag")[0]
    part = f"<Part><PartNumber>1</PartNumber><ETag>{tag}</ETag></Part>"
    body = f"<CompleteMultipartUpload>{part}</CompleteMultipartUpload>".encode()
    return bucket.request("POST", key, query=upload, headers=headers, body=body)


def test_a_download_follows_the_bucket(bucket, tmp_path):
    for key in ("a/kept", "a/é=1 +%/changed", "a/old/gone", "ab"):
        bucket.write(key, b"1")
    bucket.download("a", tmp_path)
    bucket.write("a/é=1 +%/changed", b"2")
    bucket.delete("a/old/gone")
    bucket.download("a", tmp_path)

    assert {path.name for path in tmp_path.rglob("*")} == {"kept", "é=1 +%", "changed"}
    assert (tmp_path / "é=1 +%" / "changed").read_bytes() == b"2"


def test_temporary_credentials_need_their_token(bucket, proxy):
    temporary = bucket.temporary().through(proxy)
    proxy.page_size = 1
    temporary.write("key", b"1")

    assert temporary.list_keys() == ["key"]
    assert replace(temporary, session_token=None).request("GET", "key").status == 403


@pytest.mark.parametrize(
    ("fault", "status", "written"),
    [
        (Fault.ERROR, 500, False),
        (Fault.SLOW_DOWN, 503, False),
        (Fault.TOO_MANY_REQUESTS, 429, False),
        (Fault.ERROR_AFTERWARDS, 500, True),
    ],
)
def test_a_rule_strikes_the_requests_that_it_names(bucket, proxy, fault, status, written):
    proxy.inject(fault, "PUT", r"/key\d$", skip=1)
    keys = ("other", "key1", "key2", "key3")

    assert [put(bucket.through(proxy), key, {}).status for key in keys] == [200, 200, status, 200]
    assert ("key2" in bucket.list_keys()) == written


def test_replies_are_lost_cut_and_never_sent(bucket, proxy, monkeypatch):
    faulty = bucket.through(proxy)
    proxy.inject(Fault.LOST_REPLY)
    with pytest.raises(ConnectionError):
        faulty.write("key", b"1234")
    proxy.inject(Fault.CUT_BODY)
    with pytest.raises(IncompleteRead) as cut:
        faulty.read("key")
    assert cut.value.partial == b"12"

    hang = proxy.inject(Fault.HANG)
    with monkeypatch.context() as patch:
        patch.setattr(minio_module, "REPLY_SECONDS", 0.1)
        with pytest.raises(TimeoutError):
            faulty.delete("key")
    hang.wait()
    assert bucket.list_keys() == ["key"]


def test_a_held_write_loses_to_a_later_one(bucket, proxy):
    hold = proxy.inject(Fault.HOLD)
    with ThreadPoolExecutor() as pool:
        held = pool.submit(put, bucket.through(proxy), "key", IF_ABSENT)
        hold.wait()
        later = put(bucket.through(proxy), "key", IF_ABSENT)
        hold.release()

    assert (later.status, held.result().status) == (200, 412)


def test_a_seed_repeats_its_faults(bucket, proxy):
    def statuses():
        proxy.heal()
        proxy.inject(Fault.ERROR, probability=0.5, seed=7)
        return [bucket.through(proxy).request("HEAD").status for _ in range(20)]

    first = statuses()
    assert set(first) == {200, 500}
    assert statuses() == first


@pytest.mark.parametrize("write", [put, upload_in_parts])
def test_each_kind_of_store_treats_conditions_its_own_way(bucket, proxy, write):
    faulty = bucket.through(proxy)
    assert [write(faulty, "s3", IF_ABSENT).status for _ in range(2)] == [200, 412]

    proxy.oss, hosted = True, replace(faulty, is_in_host=True)
    refused = write(hosted, "oss", IF_ABSENT)
    assert (refused.status, refused.texts("Code")) == (400, ["NotImplemented"])
    write(hosted, "oss", OSS_IF_ABSENT).succeeded()
    refused = write(hosted, "oss", OSS_IF_ABSENT)
    assert (refused.status, refused.texts("Code")) == (409, ["FileAlreadyExists"])

    proxy.oss, proxy.ignore_conditions = False, True
    write(faulty, "s3", IF_ABSENT).succeeded()
    assert put(replace(faulty, secret_key="wrong"), "s3", IF_ABSENT).status == 403


def test_the_stand_in_for_oss_is_as_strict_as_its_documents(bucket, proxy):
    bucket.write("key", b"abcde")
    proxy.oss, hosted = True, replace(bucket.through(proxy), is_in_host=True)

    def read(span, more):
        reply = hosted.request("GET", "key", headers={"range": f"bytes={span}", **more})
        return reply.body if reply.status < 300 else reply.status

    spans, standard = ("1-4", "1-5", "5-9"), {"x-oss-range-behavior": "standard"}
    assert [read(span, {}) for span in spans] == [b"bcde", b"abcde", b"abcde"]
    assert [read(span, standard) for span in spans] == [b"bcde", b"bcde", 416]
    for reply, code in [
        (bucket.through(proxy).request("GET", "key"), "SecondLevelDomainForbidden"),
        (put(hosted, "k" * 1024, {}), "InvalidObjectName"),
        (put(hosted, "key", {"content-encoding": "aws-chunked"}), "InvalidArgument"),
        (put(hosted, "key", {"x-amz-checksum-crc32": "AAAAAA=="}), "NotImplemented"),
        (hosted.request("GET", "key", query={"attributes": ""}), "NotImplemented"),
    ]:
        assert reply.texts("Code") == [code]


def test_listings_are_paged_and_counted(bucket, proxy):
    keys = [f"a b/{number}" for number in range(5)]
    for key in keys:
        bucket.through(proxy).write(key, b"")
    proxy.page_size = 2

    assert bucket.through(proxy).list_keys("a b/") == keys
    assert proxy.counts() == {"PUT": 5, "LIST": 3}


def test_a_connection_outlives_faults_and_chunked_bodies(proxy):
    proxy.inject(Fault.ERROR, times=2)
    connection = HTTPConnection(HOST, proxy.port)
    for method, body in (("HEAD", None), ("PUT", iter([b"one", b"two"])), ("GET", None)):
        connection.request(method, "/minio/health/live", body)
        connection.getresponse().read()
    connection.close()

    assert [request.status for request in proxy.requests] == [500, 500, 200]
    assert proxy.connections == 1


def test_hundreds_of_requests_are_in_flight_at_once(proxy):
    hold = proxy.inject(Fault.HOLD, times=512)

    async def ask():
        reader, writer = await asyncio.open_connection(HOST, proxy.port)
        writer.write(f"GET /minio/health/live HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode())
        reply = await read_reply(reader, "GET")
        writer.close()
        return reply.status

    async def ask_all():
        return await asyncio.gather(*(ask() for _ in range(512)))

    with ThreadPoolExecutor() as pool:
        statuses = pool.submit(asyncio.run, ask_all())
        try:
            wait_until(lambda: len(hold.hits) == 512, "all requests")
        finally:
            hold.release()

    assert statuses.result() == [200] * 512


@pytest.mark.parametrize("version", VERSIONS)
def test_the_readers_see_a_table_in_a_bucket(db, pipeline, bucket, proxy, version):
    pipeline.use_bucket(bucket, through=proxy)
    table = pipeline.table()
    assert table.rows() == []
    types = {"id": "INT NOT NULL", "name": "STRING"}
    rows = [{"id": number, "name": f"n{number}"} for number in range(5)]
    table.create_in_java(types, ["id"], {"bucket": 2}, version=version)
    table.java("write", version, changes=[("+I", row) for row in rows])

    table.assert_holds(rows)
    table.assert_java_sees(rows)
    assert_same_rows(table.pypaimon_rows(), rows)
    assert table.types() == types
    assert [snapshot["id"] for snapshot in table.snapshots()] == [1]
    assert len(table.data_files_on_disk()) == len(table.live_files())
    assert pipeline.lake_tables() == {"items"}
    assert f"lake/{db.name}.db/items/snapshot/snapshot-1" in bucket.list_keys()
    assert not proxy.requests, "only Inlet goes through the proxy"


def test_java_signs_what_the_proxy_can_sign_again(pipeline, bucket, proxy):
    pipeline.use_bucket(bucket.temporary().through(proxy))
    proxy.page_size = 2
    table = pipeline.table()
    table.create_in_java({"id": "INT NOT NULL"}, ["id"], {"bucket": 1})
    table.java("write", changes=[("+I", {"id": 1})])

    table.assert_holds([{"id": 1}])
    assert table.pypaimon_rows() == [{"id": 1}]
    assert not [request for request in proxy.requests if request.status == 403]
