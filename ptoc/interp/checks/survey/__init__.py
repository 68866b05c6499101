"""Checks a function with no data, by running it on guesses at whatever it cannot know.

Every path that is tried is one that some inputs really take, so a fault comes with its inputs.
"""

from ptoc.interp.checks.survey.search import STEPS, certain_faults, survey
from ptoc.interp.checks.survey.verdicts import Problem, Survey

__all__ = ["STEPS", "Problem", "Survey", "certain_faults", "survey"]
