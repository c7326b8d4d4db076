"""The minibatches of one job, in the form that the compiled update kernels read.

Each row of `Batch.windows` describes one window. Token positions are indices into `Batch.inputs`.

    FIRST, STOP   the window's tokens are those in [FIRST, STOP)
    CENTER        the first center token; center tokens are the positive samples, which the other tokens predict
    CENTERS       the number of center tokens
    RADIUS        the radius drawn for this window
    DOCUMENT      the weight row of the window's document, for models that have documents

The models use these columns as follows.

- Skip-gram and CBOW: CENTERS is 1, and the center is excluded from the inputs. A skip-gram window that was split keeps
  its CENTER, which may then lie outside [FIRST, STOP).
- Grouped skip-gram: the inputs [FIRST, STOP) are paired with the positives [CENTER, CENTER + CENTERS). The two ranges
  usually coincide. RADIUS is unused.
- Positional CBOW: as CBOW, but DROPOUT (the DOCUMENT column) is the window's offset into `Batch.dropout_mask`.
- Doc2Vec: TAGS (the RADIUS column) is the number of tag rows among the inputs, and DOCUMENT is the offset of the first
  one in `Batch.documents`. In DBOW, [FIRST, STOP) contains only the center, except in the extra skip-gram pairs of
  `dbow_words`, which have one context word and no tag.
- Spherical: up to three center tokens share a window, and each is paired with the tokens within RADIUS of it.

Row indices are unsigned, so that Numba omits its check for negative indices.
"""

from typing import NamedTuple

import numpy as np

FIRST, CENTER, STOP, CENTERS, RADIUS, DOCUMENT = COLUMNS = range(6)  # the columns of `Batch.windows`
DROPOUT = DOCUMENT  # alias for positional CBOW
TAGS = RADIUS  # alias for Doc2Vec


class Batch(NamedTuple):
    """A list of minibatches, expressed as row indices into the weight matrix.

    Minibatch m scores its inputs against outputs[bounds[m, 0] : bounds[m, 1]]. It consists of window m or, in kernels
    that share negative samples between windows, of the windows m, m + len(bounds), m + 2 · len(bounds) and so on.
    """

    windows: np.ndarray
    bounds: np.ndarray  # (start, stop) in `outputs` per minibatch; the length is a multiple of BLOCK
    inputs: np.ndarray  # input row of each token that survived subsampling
    target_rows: np.ndarray  # output row of each token, excluded from its negatives; its input row if it has none
    outputs: np.ndarray
    labels: np.ndarray  # per output: 1 for a positive sample, -weight for a negative sample, 0 for padding
    documents: np.ndarray  # document or tag rows; empty if the model has none
    positions: np.ndarray  # row of the position weights for each window position; empty if the model has none
    input_writes: np.ndarray  # `inputs` with frozen rows replaced by a scratch row; likewise `output_writes`
    output_writes: np.ndarray
    prefetch_distance: int  # in outputs; `outputs` is padded by this length plus two blocks
    dropout_mask: np.ndarray  # 1 keeps a window position, 0 drops it
