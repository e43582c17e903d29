"""A damaged file raises ValueError with its name, even if its checksum is right."""

import hashlib
import pickle
from dataclasses import fields

import numpy as np
import pytest
from random_tables import Spec, make_new_rows, make_table

import jaxtree
from jaxtree import Tree
from jaxtree.store import container

SPECS = [Spec("number", 9, 0.1), Spec("text", 4, 0.1), Spec("ordinal", 3)]


@pytest.fixture
def path(tmp_path):
    X, y = make_table(np.random.default_rng(0), 80, SPECS)
    jaxtree.ID3Classifier(max_depth=3).fit(X, y, np.full(80, 2)).save(tmp_path / "broken")
    return tmp_path / "broken"


def refused(path, content, cause=""):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"broken: .*{cause}"):
        jaxtree.load(path)


def resealed(whole, old, new):
    assert old in whole
    body = whole[:-32].replace(old, new, 1)
    return body + hashlib.sha256(body).digest()


def test_a_file_cut_or_changed_anywhere(path):
    whole = path.read_bytes()
    for at in [*range(50), *range(50, len(whole), 23), len(whole) - 1]:
        refused(path, whole[:at])
        refused(path, whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
    refused(path, whole + b"\0", "checksum")


def test_other_files(path):
    whole, pickled = path.read_bytes(), pickle.dumps(jaxtree.load(path))
    refused(path, whole[:8] + b"\3" + whole[9:], "format 3.*newer")
    refused(path, pickled, "not a file that jaxtree saved")
    with pytest.raises(FileNotFoundError):
        jaxtree.load(path.with_name("absent"))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"ID3Classifier"', b'"load"', "unknown kind of model"),
        (b'"ID3Classifier"', b'"DecisionTreeRegressor"', "invalid"),
        (b'"fit_report_"', b'"predict"', "not fitted state"),
        (b'"tree_"', b'"other_"', "invalid"),
        (b'{"Tree"', b'{"Other"', "invalid"),
        (b'"<f8"', b'"|O8"', "invalid type"),
        (b'"shape":[2]', b'"shape":[1]', "size"),
        (b'"shape":[2]', b'"shape":[-2]', "shape"),
        (b'"shape":[2]', b'"shape":[1000000000000]', "the limit is 17,179,869,184"),
        (b'{"Kind":"nominal"}', b'{"Kind":"number"}', "type of its column"),
        (b'"text1"', b'"number0"', "same name"),
        (b'"v99996"', b'["v99996"]', "column is invalid"),
        (b'{"arrays"', b"[" * 100_000, "invalid"),
    ],
    ids=lambda value: str(value[:30]),
)
def test_an_invalid_index(path, old, new, cause):
    refused(path, resealed(path.read_bytes(), old, new), cause)


def test_a_model_over_the_limit_is_not_saved(path, monkeypatch):
    model = jaxtree.load(path)
    monkeypatch.setattr(container, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(ValueError, match="the limit is 100"):
        model.save(path)


def tree_arrays(path):
    document, arrays = container.read(path)
    return document, arrays, {name: node["array"] for name, node in document["fitted"]["tree_"]["Tree"]}


@pytest.mark.parametrize("name", [field.name for field in fields(Tree)])
def test_an_array_of_another_length_or_type(path, name):
    document, arrays, index = tree_arrays(path)
    for changed in (arrays[index[name]][:-1], arrays[index[name]].astype(np.float32)):
        container.write(path, document, [changed if at == index[name] else array for at, array in enumerate(arrays)])
        refused(path, path.read_bytes(), "wrong shape|not an array of")


@pytest.mark.parametrize(
    "name", ["kind", "feature", "n_children", "missing_branch", "unseen_branch", "n_levels", "level", "level_branch"]
)
def test_no_index_leads_out_of_the_tree(path, name):
    document, arrays, index = tree_arrays(path)
    array, rows = arrays[index[name]], make_new_rows(np.random.default_rng(1), 50, SPECS)
    for at, kept in list(enumerate(array.tolist()))[:8]:
        for value in (-100, 100, kept - 1, kept + 1):
            array[at] = value
            container.write(path, document, arrays)
            try:
                model = jaxtree.load(path)
            except ValueError as error:
                assert "invalid (" not in str(error), "a check should name the fault"
            else:  # a small change may give another valid tree
                assert abs(value) < 100 and model.apply(rows).max() < model.tree_.node_count
        array[at] = kept


def test_a_cycle(tmp_path):
    path = tmp_path / "broken"
    jaxtree.DecisionTreeClassifier().fit([[0], [1]], [0, 1]).save(path)
    document, arrays, index = tree_arrays(path)
    for name in index.keys() - {"level", "level_branch"}:
        arrays[index[name]] = arrays[index[name]][[1, 0, 2]]  # the split is now its own first child
    container.write(path, document, arrays)
    refused(path, path.read_bytes(), "no parent before it")
