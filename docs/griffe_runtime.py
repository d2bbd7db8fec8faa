"""Has the API pages show each class as `help` does, with the options that it inherits and their defaults."""

import inspect
import re
from typing import Any

import attrs
import griffe


class InheritedOptions(griffe.Extension):
    def on_class_instance(self, *, cls, **details):
        if not (cls.docstring and re.search("Args:|Example:", cls.docstring.value)):
            return
        imported = griffe.dynamic_import(cls.path)
        if attrs.has(imported):
            cls.docstring.value = inspect.cleandoc(imported.__doc__)
            cls.set_member("__init__", griffe.Function("__init__", parameters=parameters_of(imported)))


def parameters_of(cls):
    """attrs writes the constructor as the class is made, so it is not in the source that griffe reads."""
    parameters = griffe.Parameters()
    for field in attrs.fields(cls):
        if field.init:
            accepted = Any if field.converter else field.type  # A converter takes more than the field holds.
            annotation = inspect.formatannotation(accepted).replace("collections.abc.", "").replace("typing.", "")
            parameters.add(griffe.Parameter(field.alias, annotation=annotation, default=default_of(field)))
    return parameters


def default_of(field):
    if isinstance(field.default, attrs.Factory):
        return "..." if field.default.takes_self else repr(field.default.factory())
    return None if field.default is attrs.NOTHING else repr(field.default)
