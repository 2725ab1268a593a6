"""Decoding text files."""

import pytest

from flarecast_ops.sources.tabular.text import TextFile


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_supported_encoding_is_decoded(encoding):
    text = "Größe,Données\n"
    assert TextFile(text.encode(encoding)).get_text() == text


def test_encoding_is_detected_from_the_whole_file():
    text = "x" * 2**21 + "\nGröße\n"
    assert TextFile(text.encode("cp1252")).get_text() == text
