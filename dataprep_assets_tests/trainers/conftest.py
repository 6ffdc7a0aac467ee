import pytest

from dataprep_assets_tests.support.project import Project


@pytest.fixture
def project(tmp_path, small_tokenizer, pool):
    """In a folder whose name a shell, a pattern or a string literal could misread."""
    return Project(tmp_path / "it's $my project", small_tokenizer, pool)
