"""The tree form: any library's tree ensemble as the same few flat arrays, with its own exact split rules."""

from pellucid.adapters.trees.ensemble import Trees

__all__ = ["Trees"]
