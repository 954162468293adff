"""However an export fails, the files at its path are one whole export."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest
import tensorflow as tf

import tfops
from tests.models.to_export import tiny
from tfops.models._draft import draft_for
from tfops.testing import assert_close

FILES = ("graph", "variables/data", "variables/index")


def write(folder, text, files=FILES):
    with draft_for(str(folder), "graph") as draft:
        for name in files:
            Path(draft, name).parent.mkdir(exist_ok=True)
            Path(draft, name).write_text(text)


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def interrupted(moves, after=False):
    """Ctrl-C just before, or just after, the moves with these numbers."""
    rename, numbers = tf.io.gfile.rename, itertools.count()

    def move(*arguments, **options):
        struck = next(numbers) in moves
        if after or not struck:
            rename(*arguments, **options)
        if struck:
            raise KeyboardInterrupt

    return mock.patch.object(tf.io.gfile, "rename", move)


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize("move", range(7))
def test_ctrl_c_at_any_move_restores_the_earlier_files(tmp_path, move, after):
    write(tmp_path, "old")
    before = contents(tmp_path)
    with interrupted({move}, after), pytest.raises(KeyboardInterrupt):
        write(tmp_path, "new", (*FILES, "extra"))
    assert contents(tmp_path) == before


def test_a_second_ctrl_c_deletes_nothing_and_says_where_it_is(tmp_path):
    write(tmp_path, "old")
    with (
        interrupted({4, 5}),
        pytest.warns(UserWarning, match="earlier export are in .*draft"),
        pytest.raises(KeyboardInterrupt),
    ):
        write(tmp_path, "new")
    assert list(contents(tmp_path).values()).count(b"old") == len(FILES)
    assert not (tmp_path / "graph").exists()


def test_an_interrupted_export_leaves_a_model_that_loads(tmp_path):
    model, x = tiny(), tf.ones([1, 4, 4, 2])
    tfops.export(model, tmp_path)
    with interrupted({6}), pytest.raises(KeyboardInterrupt):
        tfops.export(tiny(), tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    assert_close(loaded.serve(x), model(x))


def test_a_failed_export_removes_only_the_empty_folder_that_it_made(tmp_path):
    with pytest.raises(RuntimeError), draft_for(str(tmp_path / "new"), "graph"):
        raise RuntimeError
    assert list(tmp_path.iterdir()) == []

    with pytest.raises(RuntimeError), draft_for(str(tmp_path / "new"), "graph"):
        write(tmp_path / "new", "good")
        raise RuntimeError
    assert contents(tmp_path / "new") == dict.fromkeys(FILES, b"good")


def test_a_folder_in_a_files_place_is_kept(tmp_path):
    (tmp_path / "graph").mkdir()
    (tmp_path / "graph/notes").write_text("mine")
    with pytest.raises(ValueError, match="graph, which is a folder"):
        write(tmp_path, "new")
    assert contents(tmp_path) == {"graph/notes": b"mine"}


def test_exports_take_turns_to_move_their_files(tmp_path):
    rename, movers = tf.io.gfile.rename, []

    def move(*arguments, **options):
        movers.append(threading.get_ident())
        rename(*arguments, **options)

    def export(text):
        start.wait()
        write(tmp_path, text)

    start = threading.Barrier(8)
    with mock.patch.object(tf.io.gfile, "rename", move), ThreadPoolExecutor(8) as pool:
        list(pool.map(export, "abcdefgh"))
    assert len(list(itertools.groupby(movers))) == 8
    found = contents(tmp_path)
    assert found == dict.fromkeys(FILES, found["graph"])
