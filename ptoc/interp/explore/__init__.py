"""Runs a function with no data, on guesses at whatever it cannot know.

Every path that is tried is one that some inputs really take, so a fault comes with its inputs.
"""

from ptoc.interp.explore.search import STEPS, certain_faults, explore
from ptoc.interp.explore.verdicts import RatedFinding, errors_of

__all__ = ["STEPS", "RatedFinding", "certain_faults", "errors_of", "explore"]
