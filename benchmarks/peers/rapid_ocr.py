"""RapidOCR's recogniser alone, on one thread: prints the share of amounts that it reads, and its CPU time."""

import json
import re
import sys
import time
import zipfile

from rapidocr import RapidOCR

threads = {f"EngineConfig.onnxruntime.{kind}_op_num_threads": 1 for kind in ("intra", "inter")}
recognise = RapidOCR(params={"Global.use_det": False, "Global.use_cls": False, **threads})
with zipfile.ZipFile(sys.argv[1]) as archive:
    amounts = {name: archive.read(name) for name in archive.namelist() if name.endswith(".jpg")}
recognise(next(iter(amounts.values())))
started = time.process_time()
texts = [re.sub(r"\D", "", "".join(recognise(data).txts or ())) for data in amounts.values()]
seconds = (time.process_time() - started) / len(amounts)
right = sum(name.startswith(f"{text}_") for name, text in zip(amounts, texts, strict=True)) / len(amounts)
print(json.dumps({"right": right, "seconds": seconds}))
