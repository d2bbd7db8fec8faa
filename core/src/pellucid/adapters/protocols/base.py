"""How a method reaches what an adapter may or may not define."""

from typing import Any, Self, cast

_UNDEFINED = object()


class AdapterProtocol:
    """Some members that an adapter may define, each with a default. It need not derive from the class to do so."""

    __slots__ = ()

    @classmethod
    def behind(cls, adapter: Any) -> Self:
        """Any adapter as one of this protocol: it answers for what it defines, and the defaults for the rest."""
        return adapter if isinstance(adapter, cls) else cast(Self, _WithDefaults(adapter, cls))


class _WithDefaults:
    def __init__(self, adapter: Any, protocol: type) -> None:
        self._adapter = adapter
        self._protocol = protocol

    def __getattr__(self, name: str) -> Any:
        if (own := getattr(self._adapter, name, _UNDEFINED)) is not _UNDEFINED:
            return own
        default = getattr(self._protocol, name)
        is_method_or_property = hasattr(default, "__get__")
        return default.__get__(self) if is_method_or_property else default


def is_default(method: Any, default: Any) -> bool:
    """Whether a bound method is the protocol's own."""
    return getattr(method, "__func__", None) is default
