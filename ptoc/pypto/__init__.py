"""Runs whole PyPTO programs. `pytest -p ptoc.pypto` loads this package as a plugin."""

pytest_plugins = ["ptoc.pypto.plugin"]
