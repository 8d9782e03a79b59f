"""Clients that stop, or that send too slowly."""

import select
from contextlib import suppress

import pytest

from tests.service.helpers import announced, connect
from tests.support.server import Server, wait_until

TIMEOUT = 1
RATE = 1000
HEALTH = b"GET /health/live HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    folder = tmp_path_factory.mktemp("impatient")
    with Server(folder, "serve", "--no-worker", client_timeout=TIMEOUT, min_body_rate=RATE) as it:
        yield it


def read_to_end(connection):
    connection.settimeout(30)  # Less than an idle connection is kept for.
    received = b""
    with suppress(ConnectionResetError):
        while chunk := connection.recv(2**16):
            received += chunk
    return received


def drip(connection, piece, times):
    """Send a piece ten times a second, and say whether the server let all of them through."""
    for _ in range(times):
        if select.select([connection], [], [], 0.1)[0]:
            return False
        connection.sendall(piece)
    return True


def test_a_connection_without_whole_headers_is_closed_and_an_idle_one_is_not(impatient):
    with connect(impatient) as idle, connect(impatient) as reused:
        for connection in (idle, reused):
            connection.sendall(HEALTH)
            received = b""
            while not received.endswith(b"}"):
                received += connection.recv(1000)
        with connect(impatient) as silent, connect(impatient) as dripping:
            for connection in (reused, dripping):
                connection.sendall(b"GET / HTTP/1.1\r\nX-Long: ")
            assert not drip(dripping, b"a", 300)
            assert read_to_end(silent) == read_to_end(reused) == b""
        idle.sendall(HEALTH)
        assert idle.recv(12) == b"HTTP/1.1 200"


def test_a_body_that_stops_gets_408_on_every_route(impatient):
    with (
        announced(impatient, "/predict", 100) as small,
        announced(impatient, "/v2/models/any/infer", 100) as tensors,
        announced(impatient, "/models/any/versions/1/report/row", 100) as form,
        announced(impatient, "/models/any/aliases/best", 100, "PUT") as alias,
        announced(impatient, "/train", 2**28) as large,
        announced(impatient, "/datasets", 100) as upload,
    ):
        for connection in (small, large):
            connection.sendall(b"{")
        for connection in (small, tensors, form, alias, large, upload):
            answer = read_to_end(connection)
            assert answer.startswith(b"HTTP/1.1 408") and b"CATTREE_CLIENT_TIMEOUT" in answer


def test_a_fast_start_does_not_pay_for_a_slow_end(impatient):
    with announced(impatient, "/predict", 2**22) as connection:
        connection.sendall(b" " * 2**21)
        assert not drip(connection, b" " * (RATE // 100), 300)
        assert connection.recv(12) == b"HTTP/1.1 408"


def test_a_body_that_keeps_up_the_rate_may_outlast_the_timeout(impatient):
    end, times = b'{"model": "absent", "rows": [{}]}', 20 * TIMEOUT
    with announced(impatient, "/predict", times * RATE + len(end)) as connection:
        assert drip(connection, b" " * RATE, times)
        connection.sendall(end)
        assert connection.recv(12) == b"HTTP/1.1 404"


def test_a_client_that_reads_no_answer_is_dropped(impatient):
    def is_dropped():
        try:
            connection.sendall(HEALTH)
        except ConnectionError:
            return True

    with connect(impatient) as connection:
        connection.sendall(HEALTH.replace(b"/health/live", b"/openapi.json") * 200)
        wait_until(is_dropped, timeout=60, interval=0.5)


def test_an_answers_head_never_comes_without_its_body(server):
    """After a head alone, a gateway could not turn to another replica if this one died."""
    with connect(server) as connection:
        for _ in range(300):
            connection.sendall(b"GET /health/live HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
            assert connection.recv(4096).endswith(b"}")
