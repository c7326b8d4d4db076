"""Plain float64 implementations of every loss and update, written directly from the equations."""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def normalize(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def compute_logistic_loss(w, rows, labels):
    """Return the loss Σ -|label| · log σ(±row·w), and its gradients with respect to `w` and `rows`."""
    z = np.sign(labels) * (rows @ w)
    errors = -labels * sigmoid(-z)
    return abs(labels) @ np.logaddexp(0, -z), errors @ rows, np.outer(errors, w)


def compute_softmax_loss(w, rows, labels):
    """Return the cross-entropy for the row with a positive label, and its gradients with respect to `w` and `rows`."""
    scores = rows @ w
    errors = np.exp(scores - np.logaddexp.reduce(scores)) - (labels > 0)
    return np.logaddexp.reduce(scores) - scores[labels > 0].sum(), errors @ rows, np.outer(errors, w)


def apply_word2vec_update(weights, examples, loss, learning_rate, bias=None):
    """Apply one minibatch of SGD in place, and return the total loss. All gradients use the initial weights.

    An example is (input rows, output rows, labels). Its input is the mean of the input rows, each of which receives the
    full gradient.
    """
    initial = weights.copy()
    total_loss = 0.0
    for inputs, outputs, labels in examples:
        example_loss, input_gradient, output_gradients = loss(
            initial[inputs].mean(axis=0), initial[outputs], np.array(labels)
        )
        if bias is not None:
            input_gradient[bias] = 0
        np.subtract.at(weights, inputs, learning_rate * input_gradient)
        np.subtract.at(weights, outputs, learning_rate * output_gradients)
        total_loss += example_loss
    return total_loss


def apply_positional_update(weights, examples, learning_rate, position_rate, position_example):
    """Apply one minibatch of positional CBOW in place, and return the total loss.

    An example is (word rows, position rows, output rows, labels). Only examples[position_example] updates the position
    rows.
    """
    initial = weights.copy()
    total_loss = 0.0
    deltas = []
    for words, positions, outputs, labels in examples:
        example_loss, mean_gradient, output_gradients = compute_logistic_loss(
            (initial[words] * initial[positions]).mean(axis=0), initial[outputs], labels
        )
        np.subtract.at(weights, outputs, learning_rate * output_gradients)
        deltas.append(-learning_rate * mean_gradient)
        total_loss += example_loss
    words, positions, *_ = examples[position_example]
    weights[positions] += position_rate * len(examples) * initial[words] * deltas[position_example]
    for (words, positions, *_), delta in zip(examples, deltas, strict=True):
        np.add.at(weights, words, weights[positions] * delta)
    return total_loss


def list_ngrams(word, min_n, max_n):
    marked = f"<{word}>"
    ngrams = (
        marked[index : index + n]
        for index in range(len(marked))
        for n in range(min_n, max_n + 1)
        if index + n <= len(marked)
    )
    return [ngram for ngram in ngrams if ngram not in ("<", ">")]


def compute_fasttext_hash(ngram):
    hash_value = 2166136261
    for byte in ngram.encode():
        hash_value = (hash_value ^ (byte | 0xFFFFFF00 if byte > 127 else byte)) * 16777619 % 2**32
    return hash_value


def compose_words(word_rows, ngrams, lengths, own_share):
    """Return the vector of each word. `word_rows` and `ngrams` map strings to rows."""
    vectors = {}
    for word in word_rows:
        rows = [ngrams[ngram] for ngram in list_ngrams(word, *lengths)]
        word_weight = max(own_share, 1 / (len(rows) + 1))
        vectors[word] = word_weight * word_rows[word] + (1 - word_weight) * (np.mean(rows, axis=0) if rows else 0)
    return vectors


def scatter_deltas(word_rows, ngrams, lengths, deltas, normalizers):
    for word, delta in deltas.items():
        word_rows[word] = word_rows[word] + delta
    for ngram in ngrams:
        words = [word for word in deltas if ngram in list_ngrams(word, *lengths)]
        ngrams[ngram] = ngrams[ngram] + sum(deltas[word] for word in words) / max(
            1, sum(normalizers[word] for word in words)
        )


def compute_paper_loss(weights, v, u, negative, d, margin, weight=1):
    """Return max(0, m - (v·u + u·d) + (v·u′ + u′·d)), for the negative u′. v is None for a word without context."""
    anchor = weights[d] if v is None else weights[v] + weight * weights[d]
    return max(0, margin - anchor @ weights[u] + anchor @ weights[negative])


def compute_paper_gradient(weights, quadruples, margin, weight=1):
    gradient = np.zeros_like(weights)
    for v, u, negative, d in quadruples:
        if compute_paper_loss(weights, v, u, negative, d, margin, weight) > 0:
            anchor = weights[d] if v is None else weights[v] + weight * weights[d]
            if v is not None:
                gradient[v] += weights[negative] - weights[u]
            gradient[d] += (1 if v is None else weight) * (weights[negative] - weights[u])
            gradient[u] -= anchor
            gradient[negative] += anchor
    return gradient


def apply_paper_update(weights, quadruples, margin, learning_rate, weight=1):
    """x ← N(x - η (1 + x·g/‖g‖) (g - (x·g) x))"""
    for row, g in enumerate(compute_paper_gradient(weights, quadruples, margin, weight)):
        if g.any():
            x = weights[row]
            weights[row] = normalize(x - learning_rate * (1 + x @ g / np.linalg.norm(g)) * (g - (x @ g) * x))


def apply_program_update(weights, triplets, margin, learning_rate):
    """Apply the "program" rule to triplets of (anchor, positive, negative, weight), and return the total loss."""
    delta = np.zeros_like(weights)
    total_loss = 0.0
    for anchor, positive, negative, weight in triplets:
        a = weights[anchor]
        q = weights[positive]
        n = weights[negative]
        f = a @ q
        h = a @ n
        if f - h < margin:
            delta[positive] += weight * (1 - f) * (a - f * q)
            delta[negative] -= weight * 2 * h * (a - h * n)
            delta[anchor] += weight * (1 - f + h) * (q - n - (f - h) * a)
            total_loss += weight * (margin - f + h)
    is_updated = delta.any(axis=1)
    weights[is_updated] = normalize(weights[is_updated] + learning_rate * delta[is_updated])
    return total_loss
