"""Typical work, done before anyone waits for it.

In a template it loads what the libraries import lazily. In a pooled sandbox it
takes the page faults that follow a restore.
"""

import sys

from cubby_kernel import session
from cubby_kernel.cells import Runner

_PYTHON = "import json, os\nprint(end='')\nsum(json.loads('[1, 2]'))"

_PANDAS = """
import io
import pandas as pd
pd.DataFrame({"a": [1, 2, 3]}).a.sum()
frame = pd.read_csv(io.StringIO("k,v\\na,1\\nb,2.5\\na,3"))
frame[frame["v"] > 1].head(), frame.groupby("k")["v"].sum(), frame.describe()
"""

_CHART = """
import matplotlib.pyplot as plt
plt.bar(["a", "b"], [1, 2])
plt.title("t")
"""


def run(runner: Runner, thorough: bool) -> None:
    cells = [_PYTHON]
    if "pandas" in sys.modules:
        cells.append(_PANDAS)
    if thorough and "matplotlib.pyplot" in sys.modules:
        cells.append(_CHART)
    session.reseed()
    runner.reset()
    for code in cells:
        outcome = runner.run_in({}, {"id": "", "code": code, "output_bytes": 4096}, "<rehearsal>")
        if "error" in outcome:
            raise RuntimeError(outcome["error"]["traceback"])
