"""Firth's replacements for gensim's names, which error messages suggest."""

_CORPUS_HINT = "the first argument, corpus"
# scope -> gensim's name -> hint. The scope is where the name was looked up.
_HINTS = {
    "package": {"KeyedVectors": "firth.Vectors", "FastText": "firth.Word2Vec(corpus, subwords=True)"},
    "setting": {
        "sg": 'architecture="skipgram" or "cbow"',
        "dm": 'architecture="dm" or "dbow"',
        "hs": 'loss="hierarchical"',
        "size": "vector_size",
        "iter": "epochs",
        **dict.fromkeys(("corpus_file", "sentences", "documents"), _CORPUS_HINT),
        **dict.fromkeys(("max_final_vocab", "max_vocab_size"), "max_vocabulary"),
        **dict.fromkeys(("min_n", "max_n"), "subwords"),
        "trim_rule": "vocabulary",
        "callbacks": "callback",
        "compute_loss": "model.history, which always holds the loss",
    },
    "model": {
        **dict.fromkeys(("train", "build_vocab"), "fit or update"),
        "infer_vector": "transform",
        "docvecs": "dv",
        "syn1neg": "cv",
        "predict_output_word": "model.wv.likely_contexts(key, model.cv)",
        "get_latest_training_loss": "history",
    },
    "vectors": {
        "load_word2vec_format": "Vectors.load(path)",
        "save_word2vec_format": 'save(path, format="word2vec")',
        **dict.fromkeys(("evaluate_word_analogies", "evaluate_word_pairs"), "firth.evaluate(vectors, path)"),
        **dict.fromkeys(("similar_by_key", "similar_by_word"), "most_similar(key)"),
        "most_similar_to_given": "most_similar(key, topn=1, allow=keys)",
        "get_mean_vector": "mean_vectors([keys])[0]",
        "n_similarity": "the product of the two rows of mean_vectors([keys, other_keys], norm=True)",
        "distance": "1 - similarity(a, b)",
        "get_vecattr": "counts[key_to_index[key]]",
        "has_index_for": "key in vectors",
        "vectors_for_all": "subset(keys)",
        "index2word": "index_to_key",
        "vocab": "key_to_index",
    },
}
_COMMAND_LINE_HINTS = {
    _CORPUS_HINT: "the argument CORPUS",
    "callback": "Python's callback",
    _HINTS["setting"]["compute_loss"]: "firth info, which always shows the loss",
}


def get_hint(scope: str, name: str) -> str | None:
    return _HINTS[scope].get(name)


def get_hints(scope: str) -> dict[str, str]:
    return _HINTS[scope]


def get_flag_hint(flag: str) -> str | None:
    """Return the hint for a gensim setting typed as a flag, such as --sg, in command-line syntax."""
    setting = flag.removeprefix("--").replace("-", "_")
    hint = get_hint("setting", setting)
    if not hint:
        return None
    if hint in _COMMAND_LINE_HINTS:
        return _COMMAND_LINE_HINTS[hint]
    return "--" + hint.replace("_", "-").replace("=", " ").replace('"', "")
