import pytest

from tests.cli import mutations


@pytest.mark.parametrize("kind", mutations.KINDS)
def test_the_originals_work(kind):
    for content in mutations.originals(kind):
        assert mutations.use(kind, content)


@pytest.mark.parametrize("count", [150, pytest.param(5000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", mutations.KINDS)
def test_a_mutated_file_works_or_gets_an_error_of_ours(kind, count):
    assert list(mutations.faults(kind, count)) == []
