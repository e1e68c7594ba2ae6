"""Which functions count as changing nothing but their job's own objects."""

import pytest

from howdah_engine.jobcode.self_contained import Footprint


def is_self_contained(body):
    code = compile(f"def f(self, x):\n    {body}", "job", "exec")
    return Footprint(functions=[code]).is_self_contained()


@pytest.mark.parametrize(
    "body",
    [
        "self.a = x",
        "self.a, self.b = x, x.c",
        "self.n += x.size",
        "self.table[x] = lambda: self.a",
        "global total; total += 1",
        "import re; from urllib.parse import urlsplit",
        "del self.a",
    ],
)
def test_these_keep_to_the_job(body):
    assert is_self_contained(body)


@pytest.mark.parametrize(
    "body",
    [
        "json.loads = x",
        "x.a = self",
        "json.n += 1",
        "self.n += 1; json.n += 1",
        "self.module.a = 1",
        "type(self).a = 1",
        "del json.loads",
        "setattr(json, x, 1)",
        "import logging",
        "from . import helper",
        "return lambda: __import__(x)",
        "decimal.getcontext().traps[x] = True",
        "np.seterr(all='raise')",
    ],
)
def test_these_may_not(body):
    assert not is_self_contained(body)
