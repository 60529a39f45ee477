"""What the store's space goes to, and pruning the part that can be computed again."""

import time
from collections import Counter, defaultdict

from secondread.store.base import Entry, Store
from secondread.store.records import job_key, load
from secondread.v1.records_pb2 import JobRecord

KINDS = ("caches", "uploads", "results", "models", "audit", "records")
_DELETED_A_LOOK = 100


def is_stage_output(key: str) -> bool:
    match key.split("/"):
        case ["cache", *_] | ["slides", _, "cache", *_]:
            return True
    return False


def kind_of(key: str) -> str:
    if is_stage_output(key) or key.startswith("incoming/"):
        return "caches"
    match key.split("/"):
        case ["slides", _, "source", *_]:
            return "uploads"
        case ["jobs", *_]:
            return "results"
        case ["models" | "audit" as kind, *_]:
            return kind
    return "records"


def usage(store: Store) -> Counter[str]:
    """Bytes, by kind."""
    sizes = Counter(dict.fromkeys(KINDS, 0))
    for entry in store.list(""):
        sizes[kind_of(entry.key)] += entry.size
    return sizes


def prune(store: Store, keep_bytes: int) -> int:
    """Remove caches, a slide or a stage at a time and oldest first. Gives the bytes freed.

    What a running job may need is spared. A job that starts as its slide's caches are going finds
    one missing, and begins again.
    """
    groups: defaultdict[str, list[Entry]] = defaultdict(list)
    for prefix in ("cache/", "slides/"):
        for entry in store.list(prefix):
            if is_stage_output(entry.key):
                groups[entry.key.split("/")[1]].append(entry)
    total = before = sum(entry.size for group in groups.values() for entry in group)
    for group in sorted(groups.values(), key=lambda group: max(e.modified for e in group)):
        if total <= keep_bytes:
            break
        for start in range(0, len(group), _DELETED_A_LOOK):
            if _in_use(store, group[start].key):
                break
            for entry in group[start : start + _DELETED_A_LOOK]:
                store.delete(entry.key)
                total -= entry.size
    return before - total


def _in_use(store: Store, key: str) -> bool:
    """Whether a running job has this entry's slide. Any running job may need a shared entry."""
    records = (load(store, job_key(marker.key[-32:]), JobRecord) for marker in store.list("queue/"))
    running = (one for one in records if one and one.lease_expiry.seconds + 1 > time.time())
    folder, name, *_ = key.split("/")
    return any(folder == "cache" or name in record.slides for record in running)
