"""Embed the nodes of a graph from random walks, as node2vec does."""

import numpy as np

import firth

# A synthetic graph: 2,000 nodes in 10 communities of 200. Each node has 8 edges, of which 25% have a random target.
rng = np.random.default_rng(0)
sources = np.arange(2000).repeat(8)
community_targets = sources // 200 * 200 + rng.integers(200, size=len(sources))
is_random = rng.random(len(sources)) < 0.25
targets = np.where(is_random, rng.integers(2000, size=len(sources)), community_targets)

walks = firth.Corpus.from_graph(np.column_stack([sources, targets]), walks=10, q=2, seed=1)
vectors = firth.Word2Vec(walks, vector_size=16, seed=1).wv

communities = np.array(vectors.index_to_key) // 200
nearest = vectors.search(topn=1).rows[:, 0]
print(f"{np.mean(communities[nearest] == communities):.0%} of nodes are nearest to one of their own community.")
