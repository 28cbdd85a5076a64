import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from rbm_engine.errors import InvalidInputError, LimitError
from service import reader_process
from service.errors import CallerLeftError
from service.limits import Limits
from service.memory import Budget
from service.reader_process import in_subprocess

LIMITS = Limits()


def test_a_reader_is_used_again_and_its_result_is_claimed():
    with Budget(2**30).claim() as claim:
        first = in_subprocess(os.getpid, LIMITS)
        assert in_subprocess(partial(np.ones, 10**6), LIMITS).sum() == 10**6
        assert in_subprocess(partial(print, "not a reply", flush=True), LIMITS) is None
        assert in_subprocess(os.getpid, LIMITS) == first != os.getpid()
        assert claim.held == pytest.approx(8 * 10**6, abs=1000)


def test_errors_crashes_and_hangs_reach_the_caller():
    with pytest.raises(ValueError, match="seven"):
        in_subprocess(partial(int, "seven"), LIMITS)
    with pytest.raises(InvalidInputError, match="damaged"):
        in_subprocess(partial(os._exit, 1), LIMITS)
    with pytest.raises(LimitError, match="RBM_MAX_READ_SECONDS"):
        in_subprocess(partial(time.sleep, 600), Limits(max_read_seconds=1))


def test_a_reader_is_stopped_once_its_caller_has_left():
    has_left = iter([False, False, True]).__next__
    with Budget(2**30).claim(has_left), pytest.raises(CallerLeftError):
        in_subprocess(partial(time.sleep, 600), LIMITS)


def test_readers_take_turns_at_the_cores(monkeypatch):
    monkeypatch.setattr(reader_process, "usable_cores", lambda: 1)
    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(lambda _: in_subprocess(os.getpid, LIMITS), range(4)))) == 1


def test_an_upload_is_read_without_the_web_framework_or_the_database():
    """With them, a reader is too large to be kept, and every upload waits for a new one."""
    code = f"import sys, {reader_process.__name__}, service.statistics, service.settings; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"fastapi", "sqlalchemy", "dbos"} & {*loaded}
