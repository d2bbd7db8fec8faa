"""Lets each option be described once, in the class that declares it, and still appear in every method's help."""

import inspect
import re
import textwrap

import attrs

# The lines of a docstring's section `Args`, and one entry among them with the lines that continue it.
_ARGS = re.compile(r"\n\nArgs:\n((?: {4}.*(?:\n|$))+)")
_ENTRY = re.compile(r"^ {4}(\w+):.*(?:\n {8}.*)*", re.MULTILINE)
_WIDTH = 112  # Of a line in a class's docstring, without its indentation.


def with_inherited_options(cls: type) -> str:
    """The class's docstring, in which `Args` lists the model, then its own options, then those of its bases."""
    entries = _entries_of(cls)
    for field in attrs.fields(cls):
        if description := field.metadata.get("description"):
            entry = textwrap.fill(f"{field.alias}: {description}", _WIDTH, subsequent_indent="    ")
            entries.setdefault(field.alias, textwrap.indent(entry, "    "))
    for ancestor in cls.__mro__[1:]:
        for name, entry in _entries_of(ancestor).items():
            entries.setdefault(name, entry)
    model, *options = (field.alias for field in attrs.fields(cls) if field.init)
    accepted = {model, *options}
    listed = [entries[name] for name in dict.fromkeys([model, *entries]) if name in entries and name in accepted]
    text = _ARGS.sub("\n", inspect.cleandoc(cls.__doc__ or ""))
    description, marker, example = text.partition("\n\nExample:")
    return f"{description.rstrip()}\n\nArgs:\n" + "\n".join(listed) + marker + example


def _entries_of(cls: type) -> dict[str, str]:
    section = _ARGS.search(inspect.cleandoc(cls.__doc__ or ""))
    return {entry[1]: entry[0] for entry in _ENTRY.finditer(section[1] if section else "")}
