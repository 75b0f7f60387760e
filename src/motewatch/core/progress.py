"""How a long job tells its caller what it is doing."""

from collections.abc import Callable

# Called with what is being done and the share of the work that is finished.
Progress = Callable[[str, float], None]


def unreported(_stage: str, _share: float) -> None:
    """The `Progress` of a caller who did not ask."""
