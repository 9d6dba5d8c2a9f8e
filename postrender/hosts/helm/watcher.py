"""The two moments of a Helm run at which a deploy has something to do."""

from postrender.engine.rendering import Rendering


class Watcher:
    """This one does nothing, as for `template`."""

    def observe(self, rendering: Rendering) -> None:
        """Takes what it needs from the render, while that can still be read."""

    def prepare(self) -> None:
        """The last moment before Helm applies the render."""
