"""The tests that fsspec ships for its implementations."""

import fsspec
import pytest
from fsspec.tests import abstract


class TestConformance(
    abstract.AbstractCopyTests,
    abstract.AbstractGetTests,
    abstract.AbstractPutTests,
    abstract.AbstractOpenTests,
    abstract.AbstractPipeTests,
    abstract.AbstractFixtures,
):
    # These many cases are of fsspec's own glob matching, which is inherited.
    test_copy_glob_edge_cases = test_get_glob_edge_cases = test_put_glob_edge_cases = None

    @pytest.fixture
    def fs(self, cluster):
        return fsspec.filesystem("howdah")

    @pytest.fixture
    def fs_path(self):
        return "/conformance"
