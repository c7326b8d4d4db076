"""Training: from a corpus and settings to trained weights. All model types share one training loop."""
