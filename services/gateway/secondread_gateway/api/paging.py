"""Pages of keys that are named for a time and an id."""

import re

from secondread.errors import SecondreadError
from secondread.limits import MAX_PAGE_SIZE
from secondread.store import Store

_PAGE_SIZE = 20


def page_size(asked: int) -> int:
    return min(asked or _PAGE_SIZE, MAX_PAGE_SIZE)


def page(store: Store, folder: str, size: int, token: str) -> tuple[list[str], str]:
    """The keys after `token`, and the token for the next page if there is one."""
    if not re.fullmatch("([0-9]{16}-[0-9a-f]{32})?", token):
        raise SecondreadError("That is not a page token. Send the one from the page before.")
    size = page_size(size)
    keys = [entry.key for entry in store.first(folder, size + 1, token and folder + token)]
    return keys[:size], keys[size - 1].removeprefix(folder) if len(keys) > size else ""


def cursor_number(cursor: str) -> int:
    if not re.fullmatch("[0-9]{0,15}", cursor):
        raise SecondreadError("That is not a cursor. Send the one from the call before.")
    return int(cursor or 0)
