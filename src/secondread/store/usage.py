"""What the store's space goes to, and pruning the part that can be computed again."""

from collections import Counter, defaultdict

from secondread.store.base import Entry, Store

KINDS = ("caches", "uploads", "results", "models", "audit", "records")


def kind_of(key: str) -> str:
    match key.split("/"):
        case ["cache", *_] | ["slides", _, "cache", *_] | ["incoming", *_]:
            return "caches"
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
    """Remove caches, a slide or a stage at a time and oldest first. Gives the bytes freed."""
    groups: defaultdict[str, list[Entry]] = defaultdict(list)
    for prefix in ("cache/", "slides/"):
        for entry in store.list(prefix):
            if kind_of(entry.key) == "caches":
                groups[entry.key.split("/")[1]].append(entry)
    total = before = sum(entry.size for group in groups.values() for entry in group)
    for group in sorted(groups.values(), key=lambda group: max(e.modified for e in group)):
        if total <= keep_bytes:
            break
        for entry in group:
            store.delete(entry.key)
            total -= entry.size
    return before - total
