"""One spelling for each class, patient and slide, however a table varies its case and spacing."""

import unicodedata
from collections.abc import Mapping, Sequence

from secondread.client.tables import folded
from secondread.errors import SecondreadError


class Spellings:
    """Gives the first spelling seen. `007` and `7` are different names."""

    def __init__(self, *preferred: str) -> None:
        self._first = {folded(name): name for name in preferred}

    def __call__(self, name: str) -> str:
        return self._first.setdefault(
            folded(name), " ".join(unicodedata.normalize("NFC", name).split())
        )


class Classes:
    """Turns labels into classes. `groups` gives a class the labels that it stands for."""

    def __init__(self, groups: Mapping[str, Sequence[str]]) -> None:
        self._groups = groups
        self._spelling = Spellings(*groups, "benign", "malignant")
        self._group_of: dict[str, str] = {}
        self._seen: set[str] = set()
        for group, members in groups.items():
            for member in members:
                if self._group_of.setdefault(folded(member), group) != group:
                    raise SecondreadError(f"--group puts {member!r} in two groups. Keep it in one.")

    def __call__(self, label: str) -> str:
        label = label.removesuffix(".")
        self._seen.add(folded(label))
        return self._spelling(self._group_of.get(folded(label), label))

    def require_groups_used(self) -> None:
        for group, members in self._groups.items():
            if self._seen.isdisjoint(map(folded, [group, *members])):
                raise SecondreadError(
                    f"--group {group} names {', '.join(members)}, but the labels are "
                    f"{', '.join(sorted(self._seen)[:12])}. Check its spelling, and --label."
                )
