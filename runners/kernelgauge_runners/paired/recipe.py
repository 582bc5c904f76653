"""How a checkout becomes something that Python can import."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from kernelgauge.errors import UserError
from kernelgauge_runners.context.settings import Settings, load_settings


@dataclass(frozen=True)
class Recipe:
    """The shell runs `command` in `folder`, which is relative to the checkout, and which the other paths start from.

    The command runs again when a file changes that one of `sources`, git's pathspecs, matches; without any, when any
    file does. `import_paths` hold the project's packages, where they are not found by themselves.
    """

    command: str | None = None
    sources: tuple[str, ...] = ()
    import_paths: tuple[str, ...] = ()
    folder: Path = Path()
    is_binding: bool = True  # else a commit's own command comes first

    @classmethod
    def of(cls, settings: Settings, root: Path) -> Recipe:
        folder = settings.folder.relative_to(root) if settings.folder else Path()
        return cls(settings.build, tuple(settings.build_sources), tuple(settings.import_paths), folder)

    def at(self, root: Path) -> Recipe:
        """For the checkout at `root`. A commit that changes a compiler flag must be measured with that change."""
        if self.is_binding:
            return self
        try:
            own = load_settings(root / self.folder)
        except UserError:
            return self
        return Recipe.of(own, root) if own.build and own.build != self.command else self
