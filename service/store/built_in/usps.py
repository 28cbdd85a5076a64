"""The standard split of the USPS digits, which has no licence to redistribute and so is downloaded."""

import gzip
import hashlib
from pathlib import Path

import httpx
import numpy as np

from rbm_engine.data.dataset import Dataset, Split
from service.errors import UnavailableError

PUBLISHERS = (
    "https://hastie.su.domains/ElemStatLearn/datasets",
    "https://web.stanford.edu/~hastie/ElemStatLearn/datasets",
)
SHA_256 = {
    "zip.train.gz": "66ebf231ab51f2cf6ac1a892d0f98ccffee1079d7a5db638c1f11f366046ca16",
    "zip.test.gz": "8dacc3c6e136af6c3488de9e5113a7daf140c8c2f1f0b61c54ee02f03f1a962f",
}


def fetch_usps(mirror: str | None) -> Dataset:
    train, test = (_parse(_fetch(mirror, name)) for name in SHA_256)
    return Dataset(train, test=test, classes=tuple(range(10)), image_shape=(16, 16))


def _fetch(mirror: str | None, name: str) -> bytes:
    causes = []
    for source in [mirror] if mirror else PUBLISHERS:
        try:
            data = _read(source, name)
            if hashlib.sha256(data).hexdigest() == SHA_256[name]:
                return data
            causes.append("its checksum is wrong")
        except httpx.HTTPStatusError as error:
            causes.append(f"the server answered {error.response.status_code}")
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            causes.append(str(error))
    # The mirror is not quoted, since its URL may hold a password.
    raise UnavailableError(
        f"Could not get {name} from {'RBM_DATASET_MIRROR' if mirror else 'its publisher'}: "
        f"{'; '.join(dict.fromkeys(causes))}. Put {' and '.join(SHA_256)} from {PUBLISHERS[0]}/ in a folder "
        "and set RBM_DATASET_MIRROR to it, or train on the bundled `mnist-5k`."
    )


def _read(source: str, name: str) -> bytes:
    if not source.startswith(("http://", "https://")):
        return Path(source, name).expanduser().read_bytes()
    url, headers = f"{source.rstrip('/')}/{name}", {"Accept-Encoding": "identity"}
    with httpx.stream("GET", url, headers=headers, follow_redirects=True, timeout=15) as reply:
        # Raw, because some servers label a .gz file as an encoding for the client to undo.
        return b"".join(reply.raise_for_status().iter_raw())


def _parse(data: bytes) -> Split:
    """Each line is a digit and then 256 values from −1 to 1."""
    table = np.loadtxt(gzip.decompress(data).splitlines(), dtype=np.float32)
    return Split((table[:, 1:] + 1) / 2, table[:, 0].astype(np.int64))
