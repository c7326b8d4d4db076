"""Inference: computing the vectors of new documents under a trained model, whose weights stay frozen."""
