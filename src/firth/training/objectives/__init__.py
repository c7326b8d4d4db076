"""The training code of each model type: default settings, weight layout, initialization and post-processing."""
