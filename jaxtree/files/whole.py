"""Tables that a library reads whole, in one call: JSON lines, libsvm, and those that scikit-learn bundles."""

import io
import json
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.json

from jaxtree.files.names import listed
from jaxtree.files.source import InMemory, Source
from jaxtree.runtime.memory import require_memory


def read_bundled(name: str) -> Source:
    """The column to predict is named `target`."""
    if name not in (bundled := ("breast_cancer", "diabetes", "digits", "iris", "wine")):
        raise ValueError(f"scikit-learn bundles no such table. It has {listed(bundled)}.")
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")(**({"scaled": False} if name == "diabetes" else {}))
    target = bunch.target_names[bunch.target] if "target_names" in bunch else bunch.target
    return InMemory(pa.table([*bunch.data.T, target], [*bunch.feature_names, "target"]))


def read_json_lines(text: str) -> Source:
    """JSON has no dates, so its text is judged as a CSV file's is. The dates that Arrow finds would lose their zone."""
    if text.lstrip().startswith("["):
        text = "\n".join(map(json.dumps, json.loads(text)))
    content = pa.py_buffer(re.sub(r'(?<=[^\\]": )NaN(?=[,}])', "null", text).encode())  # Python writes NaN
    table = pyarrow.json.read_json(content)
    texts = {field.name: pa.string() for field in table.schema if field.type in (pa.string(), pa.timestamp("s"))}
    as_text = pyarrow.json.ParseOptions(explicit_schema=pa.schema(texts))
    return InMemory(pyarrow.json.read_json(content, parse_options=as_text).select(table.column_names), list(texts))


def read_libsvm(text: str, expected: Sequence[str]) -> Source:
    """The label is `target`, and index 7 is `feature7`. A file need not mention an `expected` feature that is all 0."""
    from sklearn.datasets import load_svmlight_file

    features, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    wanted = [int(match[1]) for name in expected if (match := re.fullmatch(r"feature(\d+)", name))]
    indices = sorted({*features.indices.tolist(), *wanted})
    names = [f"feature{index}" for index in indices]
    what = f"A table of {len(labels):,} rows and {len(indices):,} columns"
    require_memory(8 * len(labels) * len(indices), what, "Pass fit the sparse matrix from load_svmlight_file instead.")
    features.resize(len(labels), max(indices, default=0) + 1)
    return InMemory(pa.table([*features[:, indices].toarray("F").T, labels], [*names, "target"]))
