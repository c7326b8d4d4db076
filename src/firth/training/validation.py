"""Detects a corpus without token sequences for word2vec: an event table or an edge list that was read as text."""

import numpy as np

from firth.corpus.encoded import EncodedCorpus, iter_lengths
from firth.readers.documents import IF_EDGES, IF_EVENTS
from firth.tokenization.rules import PROSE_RULES
from firth.utils.errors import FirthError
from firth.utils.messages import format_option, log_warning

_MIN_EDGE_COUNT = 30  # a shorter corpus is more likely a toy example than an edge list
_WARNING_FRACTION = 0.9  # of the documents that must have a suspicious length


def check_sequences(corpus: EncodedCorpus, is_window_default: bool) -> None:
    """Raise or warn if nearly all documents have one token, or if they look like the rows of an edge list."""
    options = corpus.reading.options
    if corpus.walks or options.group_by or options.order_by:
        return
    histogram = np.zeros(5, int)  # the documents with 0, 1, 2, 3 and more tokens
    for lengths in iter_lengths(corpus.spans):
        histogram += np.bincount(np.minimum(lengths, 4), minlength=5)
    singles, pairs, triples = histogram[1:4]
    total = histogram[1:].sum()
    advice = IF_EVENTS if options.column else 'Pass one document as [tokens], or read a file with document="file".'
    advice += f" If each token is a list of ids, use {format_option('tokenizer', 'commas')}."
    if singles == total and (options.column or corpus.tokenizer.rule in PROSE_RULES):
        raise FirthError(f"There is nothing to learn from: every document is a single token. {advice}")
    if singles > _WARNING_FRACTION * total:
        log_warning(f"{singles:,} of {total:,} documents are a single token, and yield no training pairs. {advice}")
    elif is_window_default and total >= _MIN_EDGE_COUNT and max(pairs, triples) > _WARNING_FRACTION * total:
        log_warning(f"Nearly every line has two or three tokens, as in a list of edges. {IF_EDGES} {IF_EVENTS}")
