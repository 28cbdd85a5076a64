import json
import shutil
import socket
import struct
import subprocess
import time
from contextlib import ExitStack, suppress

import numpy as np
import pytest

from tests.support.calls import npy, ok
from tests.support.processes import Service, eventually, require, running

pytestmark = pytest.mark.slow

DATA_SEGMENTS_IN = 152  # the offset of `tcpi_data_segs_in` in Linux's `struct tcp_info`
BLANK = b'{"images": %a}' % ([0] * 256)


def post_head(length, path="/v1/models/default/predict"):
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()


def connect(service, request):
    connection = socket.create_connection(("127.0.0.1", service.settings["port"]), timeout=60)
    connection.sendall(request)
    return connection


def read_to_end(connection):
    with connection.makefile("rb") as replies:
        return replies.read()


def exchange(service, request):
    with connect(service, request) as connection:
        return connection.recv(65536)


@pytest.mark.parametrize("connection", [b"keep-alive", b"close"])
def test_a_reply_with_no_body_is_still_sent(service, connection):
    reply = exchange(service, b"HEAD /health/live HTTP/1.1\r\nConnection: %b\r\n\r\n" % connection)
    assert reply.startswith(b"HTTP/1.1 200")
    assert reply.endswith(b"\r\n\r\n")


def test_head_and_body_leave_in_one_packet(service):
    """Whether two packets are read together depends on timing, so the kernel's count is asked for."""
    with connect(service, post_head(len(BLANK)) + BLANK) as connection:
        reply = b""
        while not reply.endswith(b"}"):
            reply += connection.recv(65536) or pytest.fail(f"the reply ended early: {reply}")
        info = connection.getsockopt(
            socket.IPPROTO_TCP, require(getattr(socket, "TCP_INFO", None), "Linux"), 256
        )
    assert struct.unpack_from("I", info, DATA_SEGMENTS_IN) == (1,)


def test_pipelined_requests_are_answered_in_order(service):
    last = b"GET /health/live HTTP/1.1\r\nConnection: close\r\n\r\n"
    with connect(service, (post_head(len(BLANK)) + BLANK) * 3 + last) as connection:
        replies = read_to_end(connection).split(b"HTTP/1.1 200 OK\r\n")[1:]
    assert [b'"labels"' in reply for reply in replies] == [True, True, True, False]
    assert all(b"date: " in reply and b"x-request-id: " in reply for reply in replies)


@pytest.mark.parametrize("start", [b"nonsense", b"CONNECT localhost:1 HTTP/1.1"])
def test_what_is_not_a_request_gets_400(service, start):
    assert exchange(service, start + b"\r\n\r\n").startswith(b"HTTP/1.1 400")


def test_endless_headers_are_refused(service):
    with connect(service, b"GET / HTTP/1.1\r\nCookie: ") as connection, pytest.raises(ConnectionError):
        eventually(lambda: connection.sendall(b"a" * 100_000), seconds=10)


OFFER = b"Connection: Upgrade, HTTP2-Settings, close\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"


@pytest.mark.parametrize(
    "framed",
    [b"Content-Length: 11\r\n\r\n%b", b"Transfer-Encoding: chunked\r\n\r\nb\r\n%b\r\n0\r\n\r\n"],
)
@pytest.mark.parametrize("later", [0, 9])
def test_a_request_that_offers_http2_keeps_its_body(service, framed, later):
    request = b"POST /v1/models/default/sample HTTP/1.1\r\n" + OFFER + framed % b'{"count":2}'
    with connect(service, request[: len(request) - later]) as connection:
        ok(service.api.get("/health/live"))
        connection.sendall(request[len(request) - later :])
        assert len(json.loads(read_to_end(connection).partition(b"\r\n\r\n")[2])["images"]) == 2


def test_curl_may_offer_http2(service):
    command = [require(shutil.which("curl"), "curl"), "-sS", "--http2", "-d", '{"count":2}']
    reply = subprocess.check_output([*command, f"{service.url}/v1/models/default/sample"])
    assert len(json.loads(reply)["images"]) == 2


JAVA_CLIENT = """
import java.net.URI;
import java.net.http.*;

public class Client {
    public static void main(String[] args) throws Exception {
        var client = HttpClient.newHttpClient();
        for (int count : new int[] {1, 500, 2}) {
            var row = "[" + "0,".repeat(255) + "0]";
            var body = "{\\"images\\": [" + (row + ",").repeat(count - 1) + row + "]}";
            var request = HttpRequest.newBuilder(URI.create(args[0]))
                .POST(HttpRequest.BodyPublishers.ofString(body)).build();
            System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
        }
    }
}
"""


def test_javas_default_client(service, tmp_path):
    (tmp_path / "Client.java").write_text(JAVA_CLIENT)
    require(shutil.which("javac"), "a JDK")
    url = f"{service.url}/v1/models/default/predict"
    replies = subprocess.check_output(["java", tmp_path / "Client.java", url]).splitlines()
    assert [len(json.loads(reply)["labels"]) for reply in replies] == [1, 500, 2]


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    with running(
        Service(tmp_path_factory.mktemp("impatient"), workers=0, client_timeout_seconds=2)
    ) as service:
        yield service
        assert "crashed" not in service.log.read_text()


def test_stalled_clients_are_dropped(impatient):
    starts = [b"", b"POST /v1/jo", post_head(100) + b"{", post_head(100, "/v1/jobs"), post_head(10**10)]
    with ExitStack() as opened:
        connections = [opened.enter_context(connect(impatient, start)) for start in starts]
        statuses = [read_to_end(connection)[9:12] for connection in connections]
    assert statuses == [b"", b"", b"408", b"408", b"413"]


def test_a_trickle_is_a_stall(impatient):
    with connect(impatient, post_head(10_000)) as connection, pytest.raises(ConnectionError):
        eventually(lambda: connection.sendall(b" "), pause=0.1)


def test_a_slow_upload_is_not_a_stall(impatient):
    with connect(impatient, post_head(50 * 2000 + len(BLANK))) as connection:
        for _ in range(50):
            connection.sendall(b" " * 2000)
            time.sleep(0.1)
        connection.sendall(BLANK)
        assert connection.recv(65536).startswith(b"HTTP/1.1 200")


def test_a_client_that_does_not_read_its_reply_is_dropped(impatient):
    body = npy(np.zeros((5000, 256), np.uint8))
    with connect(impatient, post_head(len(body), "/v1/models/default/encode") + body) as connection:
        declared = int(connection.recv(1000).split(b"content-length: ")[1].split()[0])
        eventually(lambda: 'route="encode"' in impatient.api.get("/metrics").text)
        with suppress(ConnectionResetError):
            assert len(read_to_end(connection)) < declared - 1000
