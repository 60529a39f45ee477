"""The files of a MIRAX slide: Slidedat.ini, then the index and the data files that it names."""

from configparser import RawConfigParser
from typing import BinaryIO

from secondread import limits
from secondread.errors import SecondreadError
from secondread.slides.pyramid import damage_reported

DESCRIPTION = "Slidedat.ini"
_MOST_BYTES = 1 << 20  # OpenSlide's own limit.


class Description(RawConfigParser):
    """A Slidedat.ini. Latin-1 keeps its bytes, whatever their encoding."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(delimiters="=", strict=False, default_section="\0")
        file.seek(0)
        content = file.read(_MOST_BYTES + 1)
        with damage_reported("its Slidedat.ini"):
            if len(content) > _MOST_BYTES or b"\0" in content:
                raise ValueError("It is not a description.")
            lines = map(bytes.strip, content.removeprefix(b"\xef\xbb\xbf").splitlines())
            # Some scanners write a value with no key.
            self.read_file(line.decode("latin-1").strip() for line in lines if line[:1] != b"=")

    def optionxform(self, optionstr: str) -> str:
        return optionstr

    def file_keys(self) -> list[tuple[str, str]]:
        """The section and key of the index's name, then of each data file's."""
        with damage_reported("its Slidedat.ini"):
            count = min(self.getint("DATAFILE", "FILE_COUNT", fallback=0), limits.MAX_SLIDE_FILES)
        keys = [("HIERARCHICAL", "INDEXFILE"), *(("DATAFILE", f"FILE_{n}") for n in range(count))]
        if count < 1 or not all(self.has_option(*key) for key in keys):
            raise incomplete()
        return keys


def description_for(name: str) -> str | None:
    """Where the description is, from the folder of a file that stands for a MIRAX slide."""
    if name.lower().endswith(".mrxs"):
        return f"{name[: -len('.mrxs')]}/{DESCRIPTION}"
    return name if name == DESCRIPTION else None


def named_in(file: BinaryIO) -> list[str]:
    """The files beside a description that belong to the slide. None can lie elsewhere."""
    description = Description(file)
    names = [description.get(*key) for key in description.file_keys()]
    if any(name in ("", ".", "..") or {"/", "\\"} & set(name) for name in names):
        raise incomplete()
    return names


def incomplete() -> SecondreadError:
    return SecondreadError(
        "The MIRAX slide lacks some of its data, and its .mrxs file is only a preview. Copy the "
        "folder of the same name too, with Slidedat.ini, Index.dat and every data file."
    )
