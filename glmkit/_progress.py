"""The progress bar of a long computation."""

from collections.abc import Iterable

lazy from tqdm import tqdm

DISPLAY_DELAY_SECONDS = 2.0


def create_progress_bar[T](description: str, steps: Iterable[T] | None = None, unit: str | None = "fit") -> tqdm[T]:
    """A bar that appears only after a delay. It is plain text, so notebooks need no widgets."""
    style = {"unit": f" {unit}"} if unit else {"bar_format": "{desc}: {elapsed}"}
    return tqdm(steps, desc=description, delay=DISPLAY_DELAY_SECONDS, leave=False, **style)
