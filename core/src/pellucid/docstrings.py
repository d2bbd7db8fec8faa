"""Lets each option be described once, in the class that declares it, and still appear in every method's help."""

import inspect
import re

import attrs

# The lines of a docstring's section `Args`, and one entry among them with the lines that continue it.
_ARGS = re.compile(r"\n\nArgs:\n((?: {4}.*(?:\n|$))+)")
_ENTRY = re.compile(r"^ {4}(\w+):.*(?:\n {8}.*)*", re.MULTILINE)


def with_inherited_options(cls: type) -> str:
    """The class's docstring, in which `Args` lists the model, then its own options, then those of its bases."""
    entries: dict[str, str] = {}
    for ancestor in cls.__mro__:
        section = _ARGS.search(inspect.cleandoc(ancestor.__doc__ or ""))
        for entry in _ENTRY.finditer(section[1] if section else ""):
            entries.setdefault(entry[1], entry[0])
    model, *options = (field.alias for field in attrs.fields(cls) if field.init)
    accepted = {model, *options}
    listed = [entries[name] for name in dict.fromkeys([model, *entries]) if name in entries and name in accepted]
    text = _ARGS.sub("\n", inspect.cleandoc(cls.__doc__ or ""))
    description, marker, example = text.partition("\n\nExample:")
    return f"{description.rstrip()}\n\nArgs:\n" + "\n".join(listed) + marker + example
