"""The globs of --only, --exclude and --keep, against the C library's fnmatch."""

import ctypes
import random

import numpy as np
import pytest
import tenslate

fnmatch = ctypes.CDLL(None).fnmatch
PIECES = ["a", "b", "ab", ".", "1", "]", "[", "*", "*", "?", "[ab]", "[!a]", "[]a]", "[[:digit:]]"]


def test_many_globs_choose_what_each_would_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chance = random.Random(1)
    names = {"".join(chance.choices("ab.1][*", k=chance.randint(1, 5))) for _ in range(400)}
    tenslate.save("all.safetensors", dict.fromkeys(sorted(names), np.zeros(1)))

    def chosen_by(glob):
        if glob in names:
            return {glob}
        return {name for name in names if fnmatch(glob.encode(), name.encode(), 0) == 0}

    for _ in range(200):
        pieces = [*PIECES, "\\*", "\\a"]
        globs = ["".join(chance.choices(pieces, k=chance.randint(1, 4))) for _ in range(12)]
        useful = [glob for glob in globs if chosen_by(glob)]
        chosen = tenslate.load("all.safetensors", only=useful * 2)
        assert set(chosen) == set().union(*map(chosen_by, useful)), useful
        if useful != globs:
            with pytest.raises(tenslate.Error, match="matches no tensor"):
                tenslate.load("all.safetensors", only=globs)
