"""Has the API pages show each method's docstring as `help` does, with the options that it inherits."""

import griffe

from pellucid import registry


class InheritedOptions(griffe.Extension):
    def on_class_instance(self, *, cls, **details):
        methods = {
            registry.spec(entry.name).path.replace(":", "."): entry.name for entry in registry.list() if not entry.error
        }
        if cls.path in methods and cls.docstring:
            cls.docstring.value = registry.get(methods[cls.path]).__doc__
