"""The released import path of the label formats."""

from edgefirst_assets.captures.formats.registry import FORMATS, UNLABELLED, mask_files, read_labels

__all__ = ["FORMATS", "UNLABELLED", "mask_files", "read_labels"]
