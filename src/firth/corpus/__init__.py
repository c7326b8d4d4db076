"""Encoding a corpus as integer ids, and learning and joining its phrases.

`reading` selects an encoder for the source: `texts`, `sequences` or `events`; `graphs` generates random walks. Each
produces an id stream, which `encoded.build_corpus` stores as an `EncodedCorpus`. `Corpus` and `Phrases` are the API.
"""

from firth.corpus.corpus import Corpus
from firth.corpus.phrases import Phrases

__all__ = ["Corpus", "Phrases"]
