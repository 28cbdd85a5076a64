import socket
import struct

import pytest

from tests.support.processes import require

DATA_SEGMENTS_IN = 152  # the offset of `tcpi_data_segs_in` in Linux's `struct tcp_info`
BLANK = b'{"images": %a}' % ([0] * 256)


def post_head(length, path="/v1/models/default/predict"):
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()


def exchange(service, request):
    with socket.create_connection(("127.0.0.1", service.settings["port"]), timeout=30) as connection:
        connection.sendall(request)
        return connection.recv(65536)


@pytest.mark.parametrize("connection", [b"keep-alive", b"close"])
def test_a_reply_with_no_body_is_still_sent(service, connection):
    reply = exchange(service, b"HEAD /health/live HTTP/1.1\r\nConnection: %b\r\n\r\n" % connection)
    assert reply.startswith(b"HTTP/1.1 200")
    assert reply.endswith(b"\r\n\r\n")


def test_head_and_body_leave_in_one_packet(service):
    """Whether two packets are read together depends on timing, so the kernel's count is asked for."""
    with socket.create_connection(("127.0.0.1", service.settings["port"]), timeout=30) as connection:
        connection.sendall(post_head(len(BLANK)) + BLANK)
        reply = b""
        while not reply.endswith(b"}"):
            reply += connection.recv(65536) or pytest.fail(f"the reply ended early: {reply}")
        info = connection.getsockopt(
            socket.IPPROTO_TCP, require(getattr(socket, "TCP_INFO", None), "Linux"), 256
        )
    assert struct.unpack_from("I", info, DATA_SEGMENTS_IN) == (1,)


def test_the_servers_own_replies_are_not_held_back(service):
    assert exchange(service, b"nonsense\r\n\r\n").startswith(b"HTTP/1.1 400")
    asking = b"POST /v1/log-z HTTP/1.1\r\nContent-Length: 5\r\nExpect: 100-continue\r\n\r\n"
    assert exchange(service, asking).startswith(b"HTTP/1.1 100")
