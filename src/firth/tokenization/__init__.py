"""Splitting one text into tokens: the built-in rules, and `Tokenizer`, which adds stop words and phrases."""
