"""Runs the benchmarks one after another, each in a process of its own, and prints Markdown tables."""

import argparse
import os
import subprocess
import sys

ALL = (
    "serving",
    "jobs",
    "routes",
    "features",
    "accuracy",
    "tables",
    "regression",
    "autoencoder",
    "synthesis",
    "gaps",
    "likelihood",
    "log_z",
    "generative",
    "pictures",
    "readers",
    "memory",
    "soak",
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", default=ALL, help=f"any of {', '.join(ALL)}; by default, all")
names = parser.parse_args().names
for name in names:
    print(f"\n## {name}\n", flush=True)
    one_blas_thread = {"OPENBLAS_NUM_THREADS": "1"} | os.environ
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], env=one_blas_thread, check=True)
