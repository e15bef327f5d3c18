"""Finds the keeper of images for a backend that brings its own toolchains."""

from pathlib import Path

from smolforge.events import Settings
from smolforge.sandboxes import backend_named
from smolforge.seams import Emit, Images, UsageError


def images_for(settings: Settings, home: Path, emit: Emit) -> Images | None:
    """None for a backend that runs the host's own programs."""
    if settings.sandbox != "auto" and (open_images := backend_named(settings.sandbox).images):
        return open_images(home, emit)
    if settings.image or settings.setup:
        raise UsageError(
            f"`{'image' if settings.image else 'setup'}` is set, but the {settings.sandbox} sandbox runs this "
            "machine's own programs. Use --sandbox container, or remove that setting."
        )
    return None
