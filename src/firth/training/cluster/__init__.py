"""Training on a Ray cluster. Each node trains a replica on its shard of the corpus, and exchanges deltas meanwhile."""
