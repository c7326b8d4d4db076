import pytest

from firth.corpus import blocks, encoded, external_counter, spool, texts
from firth.readers import delimited, files


@pytest.fixture
def write(tmp_path):
    """`write("a.txt", content)` creates a file from text or bytes, with no newline translation."""

    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture(params=["default", "tiny"])
def any_block_size(request, monkeypatch):
    """Repeat a test with limits so low that short input is split into blocks, spills to disk and fills the cache."""
    if request.param == "tiny":
        for module, name, value in [
            (files, "CHUNK_BYTES", 5),
            (delimited, "BLOCK_BYTES", 8),
            (delimited, "_BLOCK_BYTES_PER_COLUMN", 1),
            (blocks, "BLOCK_LENGTH", 9),
            (encoded, "TOKEN_BATCH_SIZE", 7),
            (spool, "MAX_MEMORY_BYTES", 32),
            (texts, "MAX_CACHED_PRETOKENS", 12),
            (external_counter, "RUN_LENGTH", 16),
            (external_counter, "INDEX_STRIDE", 2),
        ]:
            monkeypatch.setattr(module, name, value)
