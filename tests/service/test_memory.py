import io
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from PIL import Image

from rbm_engine import read_picture
from rbm_engine.errors import LimitError
from service import memory
from service.errors import BusyError, CallerLeftError
from service.limits import Limits
from service.memory import Budget, Claim, borrowed, machine_memory, reserve
from tests.support.processes import eventually


@pytest.fixture
def budget():
    """Of its 6,400 bytes, 5,600 are open to claims of over 100."""
    budget = Budget(6400)
    yield budget
    assert budget.held == 0


@pytest.fixture
def claim_on_thread(budget):
    def claim(*sizes, between=lambda: None, has_left=lambda: False):
        with budget.claim(has_left):
            for size in sizes:
                reserve(size)
                between()

    with ThreadPoolExecutor(40) as threads:
        yield lambda *sizes, **options: threads.submit(claim, *sizes, **options)


def test_what_can_never_fit_is_refused_at_once(budget):
    with budget.claim():
        reserve(5000)
        with pytest.raises(LimitError, match="RBM_MAX_MEMORY_BYTES"):
            reserve(601)


def test_large_work_waits_its_turn_and_ordinary_work_does_not(budget, claim_on_thread):
    with budget.claim():
        reserve(5600)
        large = claim_on_thread(101)
        claim_on_thread(100).result()
        assert not large.done()
    large.result()


def test_waiting_ends_with_patience_or_when_the_caller_leaves(budget, claim_on_thread, monkeypatch):
    with budget.claim():
        reserve(5600)
        left = threading.Event()
        waiting = claim_on_thread(1000, has_left=left.is_set)
        left.set()
        assert isinstance(waiting.exception(), CallerLeftError)
        monkeypatch.setattr(memory, "PATIENCE_SECONDS", 0)
        assert isinstance(claim_on_thread(1000).exception(), BusyError)


def test_a_picture_that_finds_no_memory_is_not_called_damaged(monkeypatch):
    monkeypatch.setattr(memory, "PATIENCE_SECONDS", 0)
    Image.new("L", (2000, 2000)).save(file := io.BytesIO(), "PNG")
    budget = Budget(2**28)
    Claim(budget, lambda: False).resize(2**28)
    for has_left, error in ((False, BusyError), (True, CallerLeftError)):
        with budget.claim(partial(bool, has_left)), pytest.raises(error):
            read_picture(file.getvalue(), limits=Limits())


def test_only_so_many_wait(budget, claim_on_thread):
    with budget.claim():
        reserve(5600)
        claims = [claim_on_thread(1000) for _ in range(memory.MAX_WAITING + 3)]
        eventually(lambda: sum(claim.done() for claim in claims) == 3)
    assert sum(claim.exception() is None for claim in claims) == memory.MAX_WAITING


def test_in_a_deadlock_the_smaller_claim_gives_way(claim_on_thread, monkeypatch):
    monkeypatch.setattr(memory, "PATIENCE_SECONDS", 600)

    def after_both_start(barrier=threading.Barrier(2)):  # noqa: B008
        waits = iter([barrier.wait])
        return lambda: next(waits, bool)()

    larger, smaller = (claim_on_thread(size, 2000, between=after_both_start()) for size in (3000, 2000))
    assert isinstance(smaller.exception(), BusyError)
    larger.result()


def test_a_loan_is_given_back_but_for_what_is_kept(budget):
    with budget.claim():
        reserve(10)
        with borrowed(1000) as keep:
            reserve(500)
            assert budget.held == 1510
            keep(200)
        assert budget.held == 210


@pytest.mark.parametrize(
    "files",
    [
        {"memory.max": "1000"},
        {"memory/memory.limit_in_bytes": "1000"},
        {"system.slice/memory.max": "1000", "system.slice/rbm.service/memory.max": "max"},
    ],
)
def test_the_default_follows_the_containers_limit(tmp_path, files):
    assert machine_memory(tmp_path) > 2**28
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (named | {"proc/self/cgroup": "0::/system.slice/rbm.service"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert machine_memory(tmp_path) == 1000


@pytest.mark.parametrize(
    ("line", "file"),
    [("4:memory:/a/b", "memory/a/memory.limit_in_bytes"), ("0::/a/b", "a/b/memory.max")],
    ids=["version 1", "version 2"],
)
def test_a_limit_on_a_nested_control_group_is_found(tmp_path, line, file):
    for name, text in (("proc/self/cgroup", f"5:cpu:/x\n{line}\n"), (f"sys/fs/cgroup/{file}", "12345\n")):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert memory.machine_memory(tmp_path) == 12345


def test_a_claim_that_ends_while_its_thread_waits_leaves_nothing_held(budget):
    claim = Claim(budget, lambda: False)
    claim.resize(1000)
    with ThreadPoolExecutor(1) as threads, budget.claim():
        reserve(4000)
        waiting = threads.submit(budget.grow, claim, 1000)
        eventually(lambda: budget._waiting)
        claim.end()
        assert isinstance(waiting.exception(), CallerLeftError)
