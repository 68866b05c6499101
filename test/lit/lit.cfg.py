import os
import tempfile

import lit.formats

config = globals()["config"]  # lit injects it
config.name = "ptoc"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = tempfile.mkdtemp(prefix="ptoc-lit-")
config.environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
