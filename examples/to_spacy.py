"""Give a spaCy pipeline your own vectors: python to_spacy.py corpus.txt OUTPUT_DIRECTORY [LANGUAGE]"""

import sys

import spacy

import firth

corpus, output_directory = sys.argv[1:3]
language = sys.argv[3] if len(sys.argv) > 3 else "en"
vectors = firth.Word2Vec(corpus).wv
vectors.to_spacy(language).to_disk(output_directory)  # or pass a pipeline that you have loaded

word = str(vectors.index_to_key[10]).capitalize()
print(f"spaCy has a vector for {word!r}: {spacy.load(output_directory)(word)[0].has_vector}")
