"""Code run in a process of its own, for what one process can see only once."""

import os
import subprocess
import sys
import textwrap

PRELUDE = """
import numpy as np
import jaxtree

def table(n_rows, n_columns=4):
    rng = np.random.default_rng(n_rows)
    X = rng.random((n_rows, n_columns))
    return X, X[:, 0] + rng.normal(0, 0.3, n_rows) > 0.5
"""


def run_script(code, folder, **environment):
    """What the code prints. The time limit only turns a hang into a failure."""
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(code)],
        cwd=folder,
        env={name: str(value) for name, value in (os.environ | environment).items() if value is not None},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
