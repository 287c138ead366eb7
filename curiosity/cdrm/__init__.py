"""The Compressed Data Representation Model."""

from .model import CDRM

__all__ = ["CDRM"]
