"""The object store: a folder or an S3 bucket, with create-if-absent and compare-and-swap."""

from secondread.store.base import Entry, Store
from secondread.store.folder import FolderStore

__all__ = ["Entry", "FolderStore", "Store"]
