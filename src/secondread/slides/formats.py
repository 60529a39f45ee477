"""The formats that are read, and those that are refused because only a preview would be."""

from secondread.errors import SecondreadError

HEAD_BYTES = 512
_TO_OME_TIFF = "bioformats2raw and then raw2ometiff --rgb, or export it from QuPath"
_CONVERTERS = {
    "Olympus VSI": _TO_OME_TIFF,
    "Zeiss CZI": _TO_OME_TIFF,
    "Philips iSyntax": "isyntax2raw and then raw2ometiff --rgb",
    "Hamamatsu VMS": _TO_OME_TIFF,
}
_REFUSED_SUFFIXES = {
    ".vsi": "Olympus VSI",
    ".ets": "Olympus VSI",
    ".czi": "Zeiss CZI",
    ".isyntax": "Philips iSyntax",
    ".i2syntax": "Philips iSyntax",
    ".vms": "Hamamatsu VMS",
}
SUFFIXES = frozenset(
    {".svs", ".ndpi", ".scn", ".bif", ".qptiff", ".tif", ".tiff", ".btf", ".dcm", ".mrxs"}
    | {".png", ".jpg", ".jpeg", *_REFUSED_SUFFIXES}
)
"""How the names of slides usually end. A format is still told from its content."""


def needs_converting(name: str) -> SecondreadError:
    return SecondreadError(
        f"This is a slide in the {name} format, which cannot be read whole. "
        f"Convert it to OME-TIFF with {_CONVERTERS[name]}."
    )


def refuse_by_suffix(suffix: str) -> None:
    """Where the name is known. Such a file can pass for an ordinary picture, by its preview."""
    if name := _REFUSED_SUFFIXES.get(suffix.lower()):
        raise needs_converting(name)


def refuse_by_content(head: bytes) -> None:
    """From a file's first `HEAD_BYTES`."""
    if head.startswith(b"ZISRAWFILE"):
        raise needs_converting("Zeiss CZI")
    if head.startswith(b"SIS\0") or (head[:4], head[8:12]) == (b"II*\0", b"\x18\0IS"):
        raise needs_converting("Olympus VSI")
    if head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<") and b"DPUfsImport" in head:
        raise needs_converting("Philips iSyntax")
    if b"[Virtual Microscope Specimen]" in head[:40]:
        raise needs_converting("Hamamatsu VMS")


def is_dicom(head: bytes) -> bool:
    return head[128:132] == b"DICM"


def is_tiff(head: bytes) -> bool:
    return head.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"))


def is_mirax(head: bytes) -> bool:
    """Whether this starts a Slidedat.ini."""
    return head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[GENERAL]")
