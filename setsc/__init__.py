"""Zero-shot multi-label text classification. The commands and `__all__` are the public surface."""

from typing import TYPE_CHECKING, Any

from setsc.messages import SetscError

if TYPE_CHECKING:
    from setsc.api import Classifier

__all__ = ["Classifier", "SetscError"]


def __getattr__(name: str) -> Any:
    if name == "Classifier":  # On demand, so that `setsc --help` need not wait for scikit-learn.
        from setsc.api import Classifier

        return Classifier
    raise AttributeError(f"module 'setsc' has no attribute {name!r}")
