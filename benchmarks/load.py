"""Load from `wrk`, on the second core."""

import json
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

SCRIPT = """
wrk.method = "POST"
wrk.body = io.open("body", "rb"):read("*a")
function done(summary, latency)
  local e = summary.errors
  io.write(string.format("[%f, %f, %f, %d]", summary.requests / summary.duration * 1e6,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, e.status + e.read + e.write + e.timeout))
end
"""


class Load(NamedTuple):
    per_second: float
    median_ms: float
    p99_ms: float


def load(url: str, body: bytes, headers: Mapping[str, str], connections: int, seconds: int) -> Load:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "body").write_bytes(body)
        Path(folder, "script.lua").write_text(SCRIPT)
        command = [
            "taskset",
            "--cpu-list",
            "1",
            "wrk",
            "-t1",
            f"-c{connections}",
            f"-d{seconds}s",
            "-sscript.lua",
        ]
        command += [f"--header={name}: {value}" for name, value in headers.items()]
        report = subprocess.check_output([*command, url], cwd=folder, text=True)
    *figures, errors = json.loads(report.splitlines()[-1])
    if errors:
        raise SystemExit(f"{url} failed {errors} requests")
    return Load(*figures)
