"""Quick `isinstance` for the dialect's classes."""

from abc import ABCMeta


class Concrete(ABCMeta):
    """xDSL's classes are ABCs, so each failed check would search for virtual subclasses."""

    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__
