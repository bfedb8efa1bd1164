"""A change that its client has given up is never applied after a later one."""

import contextlib
import os
import queue
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import sparseops as so

NATIVE = "/sparseops.v1.SparseOps/"
DIM = 1024


class Proxy(grpc.GenericRpcHandler):
    """Can hold a request back, and passes on no deadline or cancellation of a call."""

    def __init__(self, channel):
        self.channel = channel
        self.holds = False
        self.held = queue.Queue()

    def service(self, details):
        def relay(requests, context):
            metadata = [m for m in details.invocation_metadata if m.key.startswith("sparseops")]
            send = self.channel.stream_stream(details.method)
            for request in requests:
                if self.holds:
                    self.held.put(lambda request=request: send(iter([request]), metadata=metadata))
                    ended = threading.Event()
                    if context.add_callback(ended.set):
                        ended.wait(60)
                    return
                replies = send(iter([request]), metadata=metadata)
                with contextlib.suppress(grpc.RpcError):
                    yield from replies
                context.set_trailing_metadata(replies.trailing_metadata())
                if replies.code() != grpc.StatusCode.OK:
                    context.abort(replies.code(), replies.details())

        return grpc.stream_stream_rpc_method_handler(relay)

    def hold(self, begin):
        """Returns what `begin` does, and a function that delivers its request."""
        self.holds = True
        future = begin()
        send = self.held.get(timeout=60)
        self.holds = False

        def deliver():
            with contextlib.suppress(grpc.RpcError):
                list(send())

        return future, deliver


@pytest.fixture
def front(start):
    front = start(threads=2)
    front.connect().create_table("t", DIM, optimizer=so.Sgd(1))
    return front


@pytest.fixture
def proxy(front):
    proxy = Proxy(front.channel())
    server = grpc.server(ThreadPoolExecutor(8), [proxy])
    proxy.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    yield proxy
    server.stop(None).wait()


def rows(count, value):
    return np.arange(count), np.full((count, DIM), value, np.float32)


def stored(front):
    return front.connect().read("t", [0])[0, 0]


SIZES = pytest.mark.parametrize("count", [1, 100], ids=["session", "plain"])


@SIZES
def test_a_late_change_does_not_undo_that_of_another_program(front, proxy, encode, count):
    client = so.connect(proxy.address)
    client.write("t", *rows(count, 0))
    late, deliver = proxy.hold(lambda: client.with_timeout(1).futures.write("t", *rows(count, 1)))
    assert late.exception().code == "DEADLINE_EXCEEDED"
    tensors = dict(zip(["keys", "rows"], rows(1, 2), strict=True))
    front.channel().unary_unary(NATIVE + "Write")(encode("Write", tensors, table="t"))
    deliver()
    assert stored(front) == 2


@SIZES
@pytest.mark.parametrize("same_client", [False, True])
def test_a_cancelled_change_does_not_undo_a_later_one(front, proxy, count, same_client):
    client = so.connect(proxy.address, timeout=None)
    late, deliver = proxy.hold(lambda: client.futures.write("t", *rows(count, 1)))
    assert late.cancel()
    time.sleep(0.2)  # cancelling is left to the background thread
    (client if same_client else front.connect()).write("t", *rows(1, 2))
    deliver()
    assert stored(front) == 2


@SIZES
def test_a_change_that_was_given_up_can_be_repeated(front, proxy, count):
    client = so.connect(proxy.address)
    late, deliver = proxy.hold(lambda: client.with_timeout(1).futures.update("t", *rows(count, -1)))
    client.update("t", *rows(count, -1), request_id=late.exception().request_id)
    assert not client.last_repeated
    deliver()
    assert stored(front) == 1


@SIZES
def test_giving_up_one_change_leaves_another_alone(front, proxy, count):
    client = so.connect(proxy.address)
    wanted, deliver = proxy.hold(lambda: client.futures.write("t", *rows(count, 1)))
    late, _ = proxy.hold(lambda: client.with_timeout(1).futures.write("t", *rows(count, 3)))
    assert late.exception().code == "DEADLINE_EXCEEDED"
    client.write("t", *rows(1, 2))
    deliver()
    assert stored(front) == 1
    wanted.cancel()


def test_a_deadline_that_was_set_too_early_costs_no_try(front, proxy):
    class SlowOnce:
        """Delays a reply, and with it the server's time."""

        delay = 3

        def stream_stream(self, method):
            def send(requests, metadata):
                replies = direct.stream_stream(method)(requests, metadata=metadata)
                time.sleep(self.delay)
                self.delay = 0
                return replies

            return send

    direct, proxy.channel = proxy.channel, SlowOnce()
    client = so.connect(proxy.address, retry=False)
    client.table_info("t")
    client.with_timeout(2.5).write("t", *rows(1, 1))
    assert stored(front) == 1
    assert front.figure("calls_total", method="write") == 2


@pytest.mark.parametrize("count", [12, 100], ids=["session", "plain"])
def test_a_stalled_server_applies_no_change_that_has_timed_out(front, count):
    client = front.connect()
    for _ in range(5):
        client.write("t", *rows(count, 0))
        os.kill(front.server.pid, signal.SIGSTOP)
        try:
            wait_until_stopped(front.server.pid)
            with pytest.raises(so.Error, match="timeout"):
                client.with_timeout(0.05).write("t", *rows(count, 1))
        finally:
            os.kill(front.server.pid, signal.SIGCONT)
        time.sleep(0.05)
        assert stored(front) == 0


def wait_until_stopped(pid):
    os.waitid(os.P_PID, pid, os.WSTOPPED | os.WNOWAIT)


def test_a_plain_clients_change_ends_with_its_call(front, encode, wait_for):
    @so.program
    def hold_the_table(p, x, y):
        big = x + y
        results = [p.ops.reduce_log_sum_exp(big) for _ in range(1000)]
        p.update("t", *rows(1, 0))
        return results

    x = np.ones((4000, 1))
    holder = front.connect().futures.run(hold_the_table, x=x, y=x.T)
    wait_for(lambda: front.figure("memory_bytes", use="calls") > x.size**2 * 8)
    tensors = dict(zip(["keys", "rows"], rows(1, 1), strict=True))
    send = front.channel().unary_unary(NATIVE + "Write")
    call = send.future(encode("Write", tensors, table="t"))
    wait_for(lambda: front.figure("received_bytes_total", method="write") > 0)
    call.cancel()
    wait_for(lambda: front.figure("calls_in_flight") == 1)
    holder.cancel()
    wait_for(lambda: front.figure("calls_in_flight") == 0)
    assert stored(front) == 0


def test_a_malformed_attempt_is_refused(front, encode):
    send = front.channel().unary_unary(NATIVE + "DropTable")
    too_many = (b"\x11" + bytes(8)) * 257
    for attempt, words in [(b"\xff", "not a ChangeAttempt"), (too_many, "the limit is 256")]:
        metadata = [("sparseops-attempt-bin", attempt)]
        call = send.future(encode("DropTable", name="t"), metadata=metadata)
        assert call.code() == grpc.StatusCode.INVALID_ARGUMENT
        assert words in call.details()
    assert front.connect().tables() == ["t"]
