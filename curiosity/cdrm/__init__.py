"""The Compressed Data Representation Model."""

from .langevin import Langevin
from .model import CDRM, Modes
from .settings import CDRMSettings

__all__ = ["CDRM", "CDRMSettings", "Langevin", "Modes"]
