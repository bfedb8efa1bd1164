"""Retries and credentials, against a scripted server and the real one."""

import contextlib
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from google.protobuf.wrappers_pb2 import UInt32Value

import sparseops as so

LOST = (grpc.StatusCode.UNAVAILABLE, "lost", None)
CANCELLED = (grpc.StatusCode.CANCELLED, "stopping", None)
BUSY = (grpc.StatusCode.RESOURCE_EXHAUSTED, "busy", "20")
FULL = (grpc.StatusCode.RESOURCE_EXHAUSTED, "full", None)
ABSENT = (grpc.StatusCode.NOT_FOUND, "no such table", None)
FROM_A_PROXY = {code: (code, "made up", None) for code in grpc.StatusCode if code.name != "OK"}
RESET = FROM_A_PROXY[grpc.StatusCode.RESOURCE_EXHAUSTED]
CUT = FROM_A_PROXY[grpc.StatusCode.INTERNAL]
OK = None
ID = rb"\d{13}-[0-9a-f]{16}-\d+"


class Scripted(grpc.GenericRpcHandler):
    """Ends each call as the script says, and goes on with its last entry."""

    def __init__(self, script, sessions):
        self.script, self.requests, self.metadata, self.times = script, [], [], []
        self.sessions = sessions

    def service(self, details):
        if not details.method.endswith("/Session"):
            return grpc.unary_unary_rpc_method_handler(self.call)
        return grpc.stream_stream_rpc_method_handler(self.session) if self.sessions else None

    def ending(self, request, context):
        ending = self.script[min(len(self.requests), len(self.script) - 1)]
        self.requests.append(request)
        self.metadata.append(dict(context.invocation_metadata()))
        self.times.append(time.monotonic())
        return ending(context) if callable(ending) else ending

    def call(self, request, context):
        if (ending := self.ending(request, context)) is OK:
            return b""
        code, text, pushback = ending
        if ending not in FROM_A_PROXY.values():
            pause = [("grpc-retry-pushback-ms", pushback)] if pushback else []
            context.set_trailing_metadata([("sparseops-verdict", "1"), *pause])
        return context.abort(code, text)

    def session(self, envelopes, context):
        for envelope in envelopes:
            fields = {f.field_number: f.data for f in UnknownFieldSet(Empty.FromString(envelope))}
            ending = self.ending(fields[15], context)
            if ending in (LOST, CANCELLED, *FROM_A_PROXY.values()):
                context.abort(*ending[:2])
            yield b"" if ending is OK else session_reply(*ending)


def session_reply(code, text, pushback):
    reply = bytes([1 << 3, code.value[0], 2 << 3 | 2, len(text)]) + text.encode()
    if pushback and pushback.isdigit():
        reply += bytes([3 << 3]) + UInt32Value(value=int(pushback)).SerializeToString()[1:]
    return reply


def stall(context):
    ended = threading.Event()
    if context.add_callback(ended.set):
        ended.wait(60)


@pytest.fixture(params=["session", "unary"])
def scripted(request):
    servers = []

    def start(*script, **options):
        handler = Scripted(script, request.param == "session")
        servers.append(server := grpc.server(ThreadPoolExecutor(2), [handler]))
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        return so.connect(f"127.0.0.1:{port}", **options), handler

    yield start
    for server in servers:
        server.stop(None).wait()


@pytest.fixture(params=["sync", "future"])
def drop(request):
    if request.param == "sync":
        return lambda client: client.drop_table("t")
    return lambda client: client.futures.drop_table("t").result()


def test_a_change_is_sent_again_under_one_id(scripted, drop):
    client, server = scripted(LOST, CANCELLED, BUSY, OK)
    drop(client)
    assert len(server.requests) == 4
    assert len(set(server.requests)) == 1
    assert re.search(ID, server.requests[0])
    assert server.times[3] - server.times[2] >= 0.02


@pytest.mark.parametrize("ending", FROM_A_PROXY.values(), ids=lambda ending: ending[0].name)
def test_a_status_that_is_not_the_servers_is_an_unknown_outcome(scripted, refused, ending):
    client, server = scripted(ending, ending, OK)
    client.drop_table("t")
    assert (len(server.requests), len(set(server.requests))) == (3, 1)
    with refused("may have been applied", ending[1], code="UNAVAILABLE"):
        scripted(ending, ending, ABSENT)[0].drop_table("t")


def test_what_turns_every_call_away_is_given_up_before_the_timeout(scripted, refused):
    ending = FROM_A_PROXY[grpc.StatusCode.UNAUTHENTICATED]
    with refused("UNAUTHENTICATED", "made up", "gave up", code="UNAVAILABLE"):
        scripted(ending, timeout=None, connect_timeout=0.1)[0].tables()


@pytest.mark.parametrize("ending", [FULL, ABSENT, (*BUSY[:2], "-1")])
def test_a_refusal_is_final(scripted, drop, refused, ending):
    client, server = scripted(ending, OK)
    with refused(ending[1], code=ending[0].name):
        drop(client)
    assert len(server.requests) == 1


@pytest.mark.parametrize("ending", [LOST, BUSY])
def test_retries_can_be_turned_off(scripted, drop, refused, ending):
    client, server = scripted(ending, OK, retry=False)
    with refused(ending[1], code=ending[0].name):
        drop(client)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("script", "code", "words"),
    [
        ([LOST, ABSENT], "UNAVAILABLE", ["may have been applied", "lost", "NOT_FOUND: no such"]),
        ([LOST, (*BUSY[:2], "90000")], "UNAVAILABLE", ["may have been applied", "busy"]),
        ([BUSY, (*BUSY[:2], "90000")], "RESOURCE_EXHAUSTED", ["busy", "2 tries"]),
        ([RESET, FULL], "UNAVAILABLE", ["may have been applied", "made up", "full"]),
        ([BUSY, ABSENT], "NOT_FOUND", ["no such table"]),
    ],
)
def test_the_code_says_whether_the_outcome_is_unknown(scripted, drop, refused, script, code, words):
    client, server = scripted(*script)
    with refused(*words, code=code) as error:
        drop(client)
    assert error.value.request_id.encode() in server.requests[0]


@pytest.mark.parametrize("retry", [False, True])
def test_a_change_that_is_cut_may_have_been_applied(scripted, drop, refused, retry):
    client, server = scripted(CUT, FULL, retry=retry)
    with refused(CUT[1], code="UNAVAILABLE"):
        drop(client)
    assert len(server.requests) == 1 + retry


def test_a_read_has_no_outcome_to_doubt(scripted, refused):
    with refused("no such table", code="NOT_FOUND"):
        scripted(LOST, ABSENT)[0].table_info("t")


def test_the_timeout_covers_all_tries_and_the_error_has_the_last_cause(scripted, drop, refused):
    client, _ = scripted(OK, BUSY, stall)
    drop(client)
    with refused("0.5 s", "busy", code="DEADLINE_EXCEEDED"):
        drop(client.with_timeout(0.5))


def test_pauses_grow(scripted):
    client, server = scripted(*[LOST] * 7, OK)
    client.tables()
    assert (np.diff(server.times) >= 0.005 * 2 ** np.arange(7)).all()


def test_a_server_never_reached_is_given_up_before_the_timeout(tmp_path, refused, drop):
    client = so.connect(f"unix:{tmp_path}/none", timeout=None, connect_timeout=0.1)
    with refused("/none", "No such file", "gave up", code="UNAVAILABLE"):
        drop(client)


@pytest.mark.parametrize("address", ["", "ipv4:none", "a:1||b:1", [], [[]], [1], None])
def test_what_is_no_address_is_refused_at_once(refused, address):
    with refused("connect", "address"):
        so.connect(address)


def test_tries_that_never_left_leave_no_doubt(tmp_path, refused):
    address = f"unix:{tmp_path}/s"
    future = so.connect(address, connect_timeout=None).futures.drop_table("t")
    with so.serve(ephemeral=True, listen=address), refused("'t'", code="NOT_FOUND"):
        future.result()


def test_calls_and_transfers_ride_out_a_restart(tmp_path):
    address, saved = f"unix:{tmp_path}/s", tmp_path / "t.npy"
    np.save(saved, np.float32([[1, 2], [3, 4]]))
    flags = {"ephemeral": True, "listen": address, "load": f"t={saved}"}
    client = so.connect(address, connect_timeout=0)
    with so.serve(**flags):
        client.tables()
    with ThreadPoolExecutor(5) as pool:
        rows = pool.submit(client.lookup, "t", [1])
        keys = pool.submit(lambda: np.concatenate(list(client.keys("t"))))
        created = pool.submit(client.create_table, "u", 3)
        imported = pool.submit(client.import_table, "v", saved)
        exported = pool.submit(client.export_tables, "t", tmp_path / "out")
        with pytest.raises(TimeoutError):
            rows.result(0.2)
        with so.serve(**flags):
            assert rows.result().tolist() == [[3, 4]]
            assert sorted(keys.result()) == [0, 1]
            assert (created.result().dim, imported.result().info.size) == (3, 2)
            exported.result()
            assert client.import_table("w", tmp_path / "out").info.size == 2


def test_request_ids_differ_in_a_forked_child(run_python):
    script = """
        import os, sparseops as so
        so.new_request_id()
        child = os.fork()
        os.write(1, so.new_request_id().encode() + b" ")
        if child:
            os.wait()
    """
    ids = run_python(script).split()
    assert all(re.fullmatch(ID, id.encode()) for id in ids)
    assert len({id.split("-")[1] for id in ids}) == 2


def test_a_token_is_sent_and_never_shown(scripted):
    client, server = scripted(LOST, ABSENT, token="s3cret")
    with pytest.raises(so.Error) as error:
        client.drop_table("t")
    assert [sent["authorization"] for sent in server.metadata] == ["Bearer s3cret"] * 2
    assert "s3cret" not in repr((error.value, client, vars(client)))


@pytest.mark.parametrize("token", ["s3cret\n", "s3cret é", "s3cret\0", b"s3cret"])
def test_a_malformed_token_is_refused_unseen(refused, token):
    with refused("token") as error:
        so.connect("127.0.0.1:1", token=token)
    assert "s3cret" not in repr(error.value)


# Connecting sends nothing: a first call would.
@pytest.mark.parametrize(
    ("address", "local"),
    [
        ("127.0.0.2:1", True),
        ("[::1]:1", True),
        ("localhost:1", True),
        ("unix:/none", True),
        ("192.0.2.1:1", False),
        ("127.0.0.1.invalid:1", False),
        ("localhost.invalid:1", False),
        ("ipv4:127.0.0.1:1,192.0.2.1:1", False),
        ([["127.0.0.1:1", "192.0.2.1:1"]], False),
    ],
)
def test_a_token_leaves_the_machine_in_clear_text_only_on_request(refused, address, local):
    with contextlib.nullcontext() if local else refused("clear text", "tls", "insecure"):
        so.connect(address, token="t")
    so.connect(address, token="t", insecure=True)
    so.connect(address, token="t", tls=True)


def test_bad_tls_settings_are_named(tmp_path, refused):
    (tmp_path / "text").write_text("hello")
    for tls, words in [
        (tmp_path / "none", ["ca", "/none", "No such file"]),
        (tmp_path / "text", ["ca", "/text", "PEM"]),
        (tmp_path, ["ca", "PEM"]),
        (so.Tls(cert="c"), ["cert and key"]),
        ("-----BEGIN CERTIFICATE-----", ["path, not its contents"]),
        (1, ["tls is of type int"]),
    ]:
        with refused(*words):
            so.connect("127.0.0.1:1", tls=tls)
