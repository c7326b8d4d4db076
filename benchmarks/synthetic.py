"""Synthetic corpora with known topics, for scoring quality without external data."""

from pathlib import Path

import numpy as np
from harness import get_temp_directory

import firth

TOPIC_COUNT = 50  # word ID w belongs to topic w % TOPIC_COUNT
FUNCTION_WORD_COUNT = 100  # the most frequent words have no topic
SEGMENT_LENGTH = 50  # consecutive tokens with the same topic
TOPICAL_WORD_LIMIT = 20_000  # words from this ID on have no topic


def write_topic_corpus(word_count: int, line_length: int, token_count: int, topic_probability: float = 0.25) -> Path:
    """Write `token_count` Zipf-distributed tokens plus one of each word, in lines of `line_length` tokens.

    Each topical word is replaced, with probability `topic_probability`, by a word of the current topic.
    """
    rng = np.random.default_rng(0)
    weights = 1 / np.arange(1, word_count + 1)
    sampled_ids = rng.choice(word_count, token_count, p=weights / weights.sum())
    ids = rng.permutation(np.append(np.arange(word_count), sampled_ids))
    topics = rng.integers(TOPIC_COUNT, size=len(ids))[np.arange(len(ids)) // min(SEGMENT_LENGTH, line_length)]
    is_on_topic = (ids >= FUNCTION_WORD_COUNT) & (ids < TOPICAL_WORD_LIMIT) & (rng.random(len(ids)) < topic_probability)
    ids = np.where(is_on_topic, ids - ids % TOPIC_COUNT + topics, ids)
    names = np.array([f"w{word}" for word in range(word_count)], object)[ids]
    path = Path(get_temp_directory().name, "generated.txt")
    path.write_text(
        "".join(" ".join(names[start : start + line_length]) + "\n" for start in range(0, len(ids), line_length))
    )
    return path


def write_text(path: Path, token_count: int, word_count: int, seed: int = 0) -> None:
    """Write Zipf-distributed lines of 1,000 tokens, without topics. Every 10 million tokens contain every word."""
    import pyarrow as pa
    import pyarrow.compute as pc

    rng = np.random.default_rng(seed)
    weights = 1 / np.arange(1, word_count + 1)
    ids = np.append(np.arange(word_count), rng.choice(word_count, 10**7 - word_count, p=weights / weights.sum()))
    names = pa.array([f"w{word:x}" for word in range(word_count)])
    line_offsets = np.arange(0, 10**7 + 1, 1000, np.int32)
    with path.open("wb") as file:
        for block in range(token_count // 10**7):
            if block < 5:  # the first five blocks are permutations of `ids`, and later blocks repeat the fifth
                lines = pc.binary_join(pa.ListArray.from_arrays(line_offsets, names.take(rng.permutation(ids))), " ")
                text = "".join(f"{line}\n" for line in lines.to_pylist()).encode()
            file.write(text)


def compute_purity(vectors: firth.Vectors) -> float:
    """Return the fraction of frequent words' five nearest neighbors with the same topic. Random vectors score 0.02."""
    frequent_vectors = vectors.subset(
        [f"w{word}" for word in range(FUNCTION_WORD_COUNT, TOPICAL_WORD_LIMIT // 4)], skip_unknown=True
    )
    topics = np.array([int(key[1:]) % TOPIC_COUNT for key in frequent_vectors])
    return float(np.mean(topics[frequent_vectors.search(topn=5).rows] == topics[:, None]))
