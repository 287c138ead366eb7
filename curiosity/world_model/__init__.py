"""An online CDRM of an env's dynamics, and the noise mask that its AU gives."""

from .model import WorldModel
from .settings import WorldModelSettings

__all__ = ["WorldModel", "WorldModelSettings"]
