import json
import subprocess
import sys

import pytest

from tests.support.processes import environment

PROGRAM = """
import logging, sys, structlog
from service.logs import configure_logging
from service.settings import Settings

configure_logging(Settings())
secret = sys.argv[1]
log = structlog.get_logger("service")
log.info("own", path=f"/{secret}/", nested={"list": [secret]}, error=OSError(secret))
logging.getLogger("library").warning("foreign %s", secret, exc_info=KeyError(secret))
"""


@pytest.mark.parametrize("secret", ['hunter"2', "hunter\\2", "hunter'\"2", "hunter€2"])
@pytest.mark.parametrize("setting", ["api_key", "PGPASSWORD"])
@pytest.mark.slow
def test_a_secret_is_blanked_however_it_is_escaped(setting, secret):
    command = [sys.executable, "-c", PROGRAM, secret]
    log = subprocess.run(
        command, env=environment(**{setting: secret}), capture_output=True, check=True
    ).stderr
    own, foreign = map(json.loads, log.splitlines())
    assert (own["path"], own["nested"], foreign["event"]) == ("/***/", {"list": ["***"]}, "foreign ***")
    assert b"hunter" not in log
