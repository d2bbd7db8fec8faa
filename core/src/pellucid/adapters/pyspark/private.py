"""All that is taken from Spark without being public there. A test says which name has changed."""

from typing import Any


def root_of(tree: Any) -> Any:
    """The first node of a decision tree, as a Java object."""
    return tree._java_obj.rootNode()
