import threading
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from service.errors import UnavailableError
from service.store.built_in import BUILT_INS
from service.store.built_in.usps import fetch_usps
from tests.support.calls import QUICK, ok, refused
from tests.support.processes import free_port


@contextmanager
def mirror(folder):
    """Redirects, and calls its .gz files an encoding, as real servers do."""
    served = []

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.path.startswith("/moved/"):
                self.send_response(301)
                self.send_header("Location", self.path.removeprefix("/moved"))
                self.end_headers()
            else:
                served.append(self.path)
                super().do_GET()

        def end_headers(self):
            self.send_header("Content-Encoding", "gzip")
            super().end_headers()

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/moved/", served
        finally:
            server.shutdown()


def test_a_folder_gives_the_standard_split(shared_data):
    usps = fetch_usps(str(shared_data / "usps"))
    counts = BUILT_INS["usps"].counts
    assert (len(usps.train), len(usps.test)) == (counts["train"], counts["test"]) == (7291, 2007)
    assert (usps.train.inputs.min(), usps.train.inputs.max(), usps.train.labels[0]) == (0, 1, 6)


def test_it_is_downloaded_once(launch, shared_data):
    with mirror(shared_data / "usps") as (url, served):
        service = launch(workers=0, dataset_mirror=url)
        for _ in range(2):
            ok(service.api.post("/v1/jobs", json=QUICK | {"dataset": "usps"}), 202)
    assert served == ["/zip.train.gz", "/zip.test.gz"]


def test_the_second_address_is_tried_if_the_first_fails(shared_data, tmp_path, monkeypatch):
    with mirror(tmp_path) as (first, asked_first), mirror(shared_data / "usps") as (second, _):
        monkeypatch.setattr("service.store.built_in.usps.PUBLISHERS", (first, second))
        (tmp_path / "zip.test.gz").write_bytes(b"a page that says it has moved")
        assert len(fetch_usps(None).test) == 2007
    assert asked_first == ["/zip.train.gz", "/zip.test.gz"]


def test_each_failure_names_its_cause_and_the_remedy(tmp_path):
    with mirror(tmp_path) as (url, _):
        with pytest.raises(UnavailableError, match=r"answered 404.*RBM_DATASET_MIRROR.*mnist-5k"):
            fetch_usps(url)
        (tmp_path / "zip.train.gz").write_bytes(b"something else")
        with pytest.raises(UnavailableError, match="checksum"):
            fetch_usps(url)
    with pytest.raises(UnavailableError, match="refused") as refusal:
        fetch_usps(f"http://user:hunter2@127.0.0.1:{free_port()}")
    assert "hunter2" not in str(refusal.value)


def test_without_it_no_job_is_queued(embed):
    api = embed(workers=0)
    refused(api.post("/v1/jobs", json={"dataset": "usps"}), 503, "zip.train.gz", "RBM_DATASET_MIRROR")
    assert ok(api.get("/v1/jobs"))["items"] == []
