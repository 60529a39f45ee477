"""What a handler works with: slides, the store, and stage outputs that are computed once."""

import hashlib
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, BinaryIO, TypeVar, cast

from google.protobuf.message import Message

from secondread import __version__
from secondread.store import Store, sources
from secondread.store.checked import CheckedStore
from secondread.store.records import slide_key
from secondread.v1.work_pb2 import SlideRef

if TYPE_CHECKING:
    import pyarrow as pa

    from secondread.slides import Slide
    from secondread.store.parts import Part

Reply = TypeVar("Reply", bound=Message)
Decoded = TypeVar("Decoded")
SHARED_CACHE = "cache/"
_OPEN_SLIDES = 4
_IDLE_S = 60.0
_DECODED = 128  # Three rows of tiles, on a slide 2 cm wide.


@dataclass
class _OpenSlide:
    slide: "Slide | None" = None
    users: int = 0
    used_at: float = 0.0
    opening: threading.Lock = field(default_factory=threading.Lock)


class _Checked(threading.local):
    """The slides whose files this thread's call has found to be in place."""

    slides: dict[str, tuple[bytes, list[Callable[[], BinaryIO]]]] | None = None


class Workspace:
    """One for each process. `ray_address` is empty, "local" or a cluster's address."""

    def __init__(
        self, store: Store, buckets: Mapping[str, Store] | None = None, ray_address: str = ""
    ) -> None:
        self._guarded = CheckedStore(store)
        self.store: Store = self._guarded
        self._checked = _Checked()
        self.buckets = buckets or {}
        self.ray_address = ray_address
        self._slides: OrderedDict[tuple[bytes, float], _OpenSlide] = OrderedDict()
        self._decoded: OrderedDict[str, object] = OrderedDict()
        self._lock, self._closing = threading.Lock(), False

    @contextmanager
    def call(self) -> Iterator[None]:
        """Around a handler: it looks each slide up once, and its writes are checked together."""
        self._checked.slides = {}
        try:
            with self._guarded.checking_together():
                yield
        finally:
            self._checked.slides = None

    @contextmanager
    def slide(self, ref: SlideRef) -> Iterator["Slide"]:
        """The open slide, shared between calls: `with workspace.slide(ref) as slide`."""
        from secondread.slides import open_slide
        from secondread.slides.scene import make_room

        checked = {} if self._checked.slides is None else self._checked.slides
        if ref.sha256 not in checked:
            record = sources.registered(self.store, ref.sha256)
            files = b"".join(file.SerializeToString() for file in record.files)
            checked[ref.sha256] = files, sources.openers(record, self.store, self.buckets)
        files, openers = checked[ref.sha256]
        name = files, ref.mpp
        with self._lock:
            held = self._slides.setdefault(name, _OpenSlide())
            self._slides.move_to_end(name)
            held.users += 1
            make_room(sum(one.users for one in self._slides.values()))
        try:
            with held.opening:
                if held.slide is None:
                    held.slide = open_slide(openers, ref.mpp or None)
            yield held.slide
        finally:
            with self._lock:
                held.users, held.used_at = held.users - 1, time.monotonic()
                if not self._closing:
                    self._closing = True
                    threading.Thread(target=self._close_idle_slides, daemon=True).start()
            self.close_slides(keep=_OPEN_SLIDES)

    def _close_idle_slides(self) -> None:
        """An open slide may hold a copy on disk, which must not outlive its case for long."""
        while True:
            time.sleep(_IDLE_S)
            with self._lock:
                for name, held in list(self._slides.items()):
                    if not held.users and time.monotonic() - held.used_at >= _IDLE_S:
                        del self._slides[name]
                        if held.slide:
                            held.slide.close()
                if not self._slides:
                    self._closing = False
                    return

    def close_slides(self, keep: int = 0) -> None:
        """Close those not in use, but for the `keep` most recent."""
        with self._lock:
            for name in list(self._slides)[: max(len(self._slides) - keep, 0)]:
                if not self._slides[name].users and (slide := self._slides.pop(name).slide):
                    slide.close()

    def key(
        self, stage: str, *inputs: Message | bytes | str | float, slide: SlideRef | None = None
    ) -> str:
        """The key of a stage's output. Give its algorithm's version and everything it reads.

        What comes from one slide must name it, so that it is deleted with the slide.
        """
        digest = hashlib.sha256(__version__.encode())
        for item in (slide or b"", *inputs):
            if isinstance(item, Message):
                data = item.SerializeToString(deterministic=True)
            else:
                data = item if isinstance(item, bytes) else repr(item).encode()
            digest.update(len(data).to_bytes(8) + data)
        name = f"{SHARED_CACHE}{stage}/{digest.hexdigest()}"
        return slide_key(slide.sha256, name) if slide else name

    def reply(self, key: str, kind: type[Reply], compute: Callable[[], Reply]) -> Reply:
        """The message stored at `key`, or else computed and stored. Failures are not stored.

        It is computed again if it is damaged, or an object that it names is damaged or pruned.
        """
        if found := self.store.read(key):
            stored = kind.FromString(found[0])
            if all(map(self.store.exists, set(_keys_in(stored)))):
                return stored
        message = compute()
        self.store.put(key, message.SerializeToString(deterministic=True))
        return message

    def put_table(self, key: str, table: "pa.Table") -> str:
        from secondread.store.tables import encode_table

        self.store.put(key, encode_table(table))
        return key

    def table(self, key: str, columns: Sequence[str] | None = None) -> "pa.Table":
        from secondread.store.tables import decode_table

        return decode_table(self.store.get(key), columns)

    def decoded(self, key: str, decode: Callable[[], Decoded]) -> Decoded:
        """What `decode` makes of a small stage output, shared while neighbours ask for it too."""
        with self._lock:
            if key in self._decoded:
                self._decoded.move_to_end(key)
                return cast("Decoded", self._decoded[key])
        value = decode()
        with self._lock:
            self._decoded[key] = value
            if len(self._decoded) > _DECODED:
                self._decoded.popitem(last=False)
        return value

    def put_fitted(self, data: bytes) -> str:
        """Store an encoded part under its hash, so that a key made from its key covers it."""
        key = f"{SHARED_CACHE}fitted/{hashlib.sha256(data).hexdigest()}"
        if not self.store.exists(key):
            self.store.put(key, data)
        return key

    def put_part(self, part: "Part") -> str:
        return self.put_fitted(part.encode())

    def part(self, key: str, what: str = "model") -> "Part":
        """The part at `key`. Keys are hashes, so what is built from it may be kept by key."""
        from secondread.store.parts import Part

        return Part.decode(self.store.get(key), what)


def _keys_in(message: Message) -> Iterator[str]:
    """The keys that a message names, at any depth."""
    for described, value in message.ListFields():
        if described.type in (described.TYPE_STRING, described.TYPE_MESSAGE):
            several = value.values() if isinstance(value, Mapping) else value
            for item in several if described.is_repeated else [value]:
                if isinstance(item, Message):
                    yield from _keys_in(item)
                elif isinstance(item, str) and item.startswith(("slides/", SHARED_CACHE)):
                    yield item
